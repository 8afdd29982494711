"""Just enough of OpenGL and Vulkan, with no display, to have real objects of theirs to share with CUDA."""

import contextlib
import ctypes
import struct
from ctypes import byref, c_int, c_uint, c_uint64, c_void_p

import pytest

NVIDIA = 0x10DE


def library(name):
    try:
        return ctypes.CDLL(name)
    except OSError:
        pytest.skip(f"{name} is not installed")


def caller(find):
    """Return ``call(name, *arguments)``, which passes every integer in a whole register."""

    def call(name, *arguments, returns=c_int):
        function = ctypes.CFUNCTYPE(returns, *[c_void_p] * len(arguments))(find(name.encode()))
        return function(*arguments)

    return call


@contextlib.contextmanager
def opengl():
    """Make a context of NVIDIA's current, and give the function that calls OpenGL."""
    egl = library("libEGL.so.1")
    egl.eglGetProcAddress.restype = c_void_p
    call = caller(egl.eglGetProcAddress)
    devices, count = (c_void_p * 16)(), c_int()
    if egl.eglGetProcAddress(b"eglQueryDevicesEXT"):
        call("eglQueryDevicesEXT", 16, devices, byref(count))
    for device in devices[: count.value]:
        display = call("eglGetPlatformDisplayEXT", 0x313F, device, None, returns=c_void_p)  # EGL_PLATFORM_DEVICE
        started = call("eglInitialize", display, None, None)
        if started and call("eglQueryString", display, 0x3053, returns=ctypes.c_char_p) == b"NVIDIA":  # EGL_VENDOR
            break
    else:
        pytest.skip("EGL has no device of NVIDIA's")
    call("eglBindAPI", 0x30A2)  # EGL_OPENGL_API
    context = call("eglCreateContext", display, None, None, None, returns=c_void_p)
    assert call("eglMakeCurrent", display, None, None, context)
    try:
        yield call
    finally:
        call("eglMakeCurrent", display, None, None, None)
        call("eglDestroyContext", display, context)


def opengl_object(call, kind, target):
    name = c_uint()
    call(f"glGen{kind}s", 1, byref(name))
    call(f"glBind{kind}", target, name.value)
    return name.value


class Vulkan:
    """A device with timeline semaphores, which exports file descriptors. Numbers are vulkan_core.h's."""

    def __init__(self):
        loader = library("libvulkan.so.1")
        loader.vkGetInstanceProcAddr.restype = c_void_p
        self._instance, self._packed = c_void_p(), []
        self._call = caller(lambda name: loader.vkGetInstanceProcAddr(self._instance, name))
        application = self._struct(0, "PIPII", 0, 0, 0, 0, 1 << 22 | 2 << 12)
        instance = c_void_p()
        if self._call("vkCreateInstance", self._struct(1, "IPIPIP", 0, application, 0, 0, 0, 0), None, byref(instance)):
            pytest.skip("Vulkan has no driver")
        self._instance = instance
        found, count = (c_void_p * 16)(), c_uint(16)
        self._call("vkEnumeratePhysicalDevices", instance, byref(count), found)
        ours = [each for each in found[: count.value] if self._read("vkGetPhysicalDeviceProperties", each)[2] == NVIDIA]
        if not ours:
            pytest.skip("Vulkan has no device of NVIDIA's")
        self._physical = ours[0]
        queue = self._struct(2, "IIIP", 0, 0, 1, self._pack("f", 1))
        names = [self._pack("40s", b"VK_KHR_external_%s_fd" % kind) for kind in (b"memory", b"semaphore")]
        timelines = self._struct(1000207000, "I", 1)
        wanted = self._struct(3, "IIPIPIPP", 0, 1, queue, 0, 0, 2, self._pack("PP", *names), 0, chain=timelines)
        self._device = self._made("vkCreateDevice", self._physical, wanted, None)

    def _pack(self, form, *values):
        self._packed.append(ctypes.create_string_buffer(struct.pack(form, *values)))
        return ctypes.addressof(self._packed[-1])

    def _struct(self, kind, form, *values, chain=0):
        return self._pack("IP" + form, kind, chain, *values)

    def _read(self, name, physical):
        words = (c_uint * 512)()
        self._call(name, physical, words)
        return words

    def _made(self, name, *arguments):
        made = c_uint64()
        assert self._call(name, *arguments, byref(made)) == 0, name
        return made.value

    def memory(self, nbytes, mapped):
        """Return a descriptor of new memory, and if it is ``mapped``, the host's address of it."""
        words = self._read("vkGetPhysicalDeviceMemoryProperties", self._physical)
        flags = 6 if mapped else 1  # visible to the host and coherent; or local to the device
        index = next(index for index in range(words[0]) if words[1 + 2 * index] & flags == flags)
        wanted = self._struct(5, "QI", nbytes, index, chain=self._struct(1000072002, "I", 1))
        memory = self._made("vkAllocateMemory", self._device, wanted, None)
        descriptor = self._made("vkGetMemoryFdKHR", self._device, self._struct(1000074002, "QI", memory, 1))
        return descriptor, mapped and self._made("vkMapMemory", self._device, memory, 0, nbytes, 0)

    def timeline(self):
        """Return a new semaphore, and a descriptor of it."""
        kind = self._struct(1000207002, "IQ", 1, 0, chain=self._struct(1000077000, "I", 1))
        semaphore = self._made("vkCreateSemaphore", self._device, self._struct(9, "I", 0, chain=kind), None)
        return semaphore, self._made("vkGetSemaphoreFdKHR", self._device, self._struct(1000079001, "QI", semaphore, 1))

    def signal(self, semaphore, value):
        assert self._call("vkSignalSemaphore", self._device, self._struct(1000207005, "QQ", semaphore, value)) == 0

    def value(self, semaphore):
        return self._made("vkGetSemaphoreCounterValue", self._device, semaphore)
