import ctypes
import os

import numpy as np
import pytest

import baracuda as bc
from baracuda import cuda, errors
from tests.cuda.graphics_apis import Vulkan, opengl, opengl_object

pytestmark = pytest.mark.gpu

ARRAY_BUFFER, DYNAMIC_DRAW = 0x8892, 0x88E8
TEXTURE_2D, RGBA32F, RGBA, FLOAT = 0x0DE1, 0x8814, 0x1908, 0x1406
MIB = 1 << 20


@pytest.fixture
def gl():
    with opengl() as call:
        yield call
        cuda.Device().synchronize()  # unregisters what was dropped, while its context is current


@pytest.fixture(scope="module")
def vulkan():
    return Vulkan()


def test_with_no_opengl_context_the_error_says_so():
    with pytest.raises(errors.UnavailableError, match="OpenGL context"):
        cuda.GraphicsResource(1)


def test_an_opengl_buffer_is_an_array_while_it_is_mapped(gl):
    host = np.arange(12, dtype=np.float32)
    name = opengl_object(gl, "Buffer", ARRAY_BUFFER)
    gl("glBufferData", ARRAY_BUFFER, host.nbytes, host.ctypes.data, DYNAMIC_DRAW)
    with cuda.GraphicsResource(name) as resource:
        with resource.mapped((4, 3), np.float32) as vertices:
            row, total = vertices[1], vertices.sum() + 1
            with cuda.Stream():
                vertices *= 2
            with pytest.raises(errors.ArgumentError, match="already"), resource.mapped():
                pass
        with pytest.raises(errors.ArgumentError, match="buffer"), resource.mapped_image():
            pass
    gl("glGetBufferSubData", ARRAY_BUFFER, 0, host.nbytes, host.ctypes.data)
    assert (host.tolist(), float(total)) == (list(range(0, 24, 2)), 67)
    for call in (vertices.get, lambda: (row + 1).get()):
        with pytest.raises(errors.ClosedError, match="no longer mapped"):
            call()
    with cuda.GraphicsResource(name, "read") as resource, resource.mapped() as x, pytest.raises(errors.ReadOnlyError):
        x[0] = 1
    with cuda.GraphicsResource(name) as original, cuda.GraphicsResource.wrap(original.raw, owner=original) as wrapper:
        with wrapper.mapped(dtype=np.float32) as x:
            assert float(x.max()) == 22
        with cuda.Graph().capture(), pytest.raises(errors.CaptureError), wrapper.mapped():
            pass
    with pytest.raises(errors.ExchangeError):
        cuda.GraphicsResource(name + 100)


def test_an_opengl_texture_is_a_cuda_array_while_it_is_mapped(gl):
    host = np.arange(3 * 5 * 4, dtype=np.float32).reshape(3, 5, 4)
    back = np.zeros_like(host)
    name = opengl_object(gl, "Texture", TEXTURE_2D)
    gl("glTexStorage2D", TEXTURE_2D, 1, RGBA32F, 5, 3)
    gl("glTexSubImage2D", TEXTURE_2D, 0, 0, 0, 5, 3, RGBA, FLOAT, host.ctypes.data)
    with cuda.GraphicsResource.image(name) as resource:
        with resource.mapped_image() as image:
            image.copy_from(image.to_array()[::-1] + 1)
        with pytest.raises(errors.ArgumentError, match="image"), resource.mapped():
            pass
    gl("glGetTexImage", TEXTURE_2D, 0, RGBA, FLOAT, back.ctypes.data)
    np.testing.assert_array_equal(back, host[::-1] + 1)
    assert image.closed


def test_vulkans_memory_is_an_array(vulkan):
    descriptor, address = vulkan.memory(2 * MIB, mapped=True)
    theirs = np.ctypeslib.as_array((ctypes.c_int * (MIB // 2)).from_address(address))
    theirs[:] = np.arange(theirs.size)
    with cuda.ExternalMemory(descriptor, 2 * MIB) as external:
        os.close(descriptor)
        x = external.map(MIB).array(dtype=np.int32)
        with pytest.raises(errors.ShapeError):
            external.map(MIB, MIB + 1)
    x *= -1
    bc.synchronize()
    assert theirs[MIB // 4 - 1 : MIB // 4 + 1].tolist() == [MIB // 4 - 1, -(MIB // 4)]


def test_vulkans_memory_is_an_image(vulkan):
    descriptor, _ = vulkan.memory(2 * MIB, mapped=False)
    first, second = (cuda.ExternalMemory(descriptor, 2 * MIB).map_image((16, 32), levels=2) for _ in range(2))
    os.close(descriptor)
    host = np.arange(8 * 16, dtype=np.float32).reshape(8, 16)
    first.level(1).copy_from(host)
    np.testing.assert_array_equal(second.level(1).to_array().get(), host)


def test_a_stream_waits_for_and_signals_vulkans_timeline(vulkan):
    theirs, descriptor = vulkan.timeline()
    stream = cuda.Stream()
    with cuda.ExternalSemaphore(descriptor, "timeline_semaphore_fd") as semaphore:
        os.close(descriptor)
        try:
            semaphore.wait(5, stream)
            cuda.ExternalSemaphore.wrap(semaphore.raw, "timeline_semaphore_fd", owner=semaphore).signal(8, stream)
            assert (stream.query(), vulkan.value(theirs)) == (False, 0)
        finally:
            vulkan.signal(theirs, 5)
    stream.synchronize()
    assert vulkan.value(theirs) == 8
