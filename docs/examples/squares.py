"""Compile a CUDA C++ kernel that fills an array with squares, launch it on a stream, and read the result back."""

import numpy as np

import baracuda as bc

SOURCE = """
extern "C" __global__ void squares(long long* out, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = (long long)i * i;
}
"""


def compile_only() -> None:
    try:
        cubin = bc.cuda.compile_source(SOURCE, arch="sm_90")
    except bc.errors.UnavailableError as error:
        print(f"No GPU, and nothing was compiled: {error}")
    else:
        print(f"No GPU: compiled the kernel for sm_90 ({len(cubin)} bytes), but did not launch it.")


def launch(count: int = 1000, threads: int = 256) -> None:
    device = bc.cuda.Device()
    squares = bc.cuda.Module(SOURCE).kernel("squares")
    out = bc.empty(count, np.int64, device=str(device))

    stream = bc.cuda.Stream()
    squares.launch(-(-count // threads), threads, out, count, stream=stream)
    result = out.get()  # waits for the stream that wrote the array
    stream.close()

    np.testing.assert_array_equal(result, np.arange(count) ** 2)
    print(f"{device.name}: {result[:5]} ... {result[-1]}")


if __name__ == "__main__":
    if bc.cuda.is_available():
        launch()
    else:
        compile_only()
