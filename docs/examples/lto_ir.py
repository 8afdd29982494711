"""Call a CUDA C++ function from a Python kernel. The two are linked as LTO-IR, so the call is inlined."""

import numpy as np

import baracuda as bc
from baracuda import lang

SOURCE = """
extern "C" __device__ float horner(const float* coefficients, int count, float x) {
    float value = 0;
    for (int k = 0; k < count; ++k) value = value * x + coefficients[k];
    return value;
}
"""

horner = lang.Extern("horner", np.float32, [lang.Pointer(np.float32, readonly=True), np.int32, np.float32], SOURCE)


@bc.kernel
def polyval(coefficients, x, y):
    i = lang.global_index()
    if i < x.size:
        y[i] = horner(coefficients, coefficients.size, x[i])


def main():
    coefficients, x = np.array([0.3, -1.7, 0.9, 2.1], np.float32), np.linspace(-2, 2, 1000, dtype=np.float32)
    y = bc.empty(x.size, np.float32)
    polyval.launch(x.size)(bc.asarray(coefficients), bc.asarray(x), y)
    np.testing.assert_array_equal(y.get(), np.polyval(coefficients, x))
    print("The polynomial's values match NumPy's, bit for bit.")


if __name__ == "__main__":
    if bc.cuda.is_available():
        main()
    else:
        print("Skipped: CUDA C++ needs an NVIDIA GPU.")
