"""Reach two instructions that the language has no name for, through inline PTX."""

import numpy as np

import baracuda as bc
from baracuda import lang


def dot_of_bytes(a, b, total):
    return lang.ptx("dp4a.s32.s32 %0, %1, %2, %3;", np.int32, a, b, total)


def load_four(words):
    return lang.ptx("ld.v4.b32 {%0, %1, %2, %3}, [%4];", (np.int32,) * 4, words, readonly=True)


@bc.kernel
def dots(a, b, out):
    i = lang.global_index()
    if i < out.size:
        total = np.int32(0)
        for x, y in zip(load_four(a[i]), load_four(b[i]), strict=True):
            total = dot_of_bytes(x, y, total)
        out[i] = total


def main(count=1000):
    a, b = np.random.default_rng(0).integers(-128, 128, (2, count, 16), np.int8)
    out = bc.empty(count, np.int32)
    dots.launch(count)(bc.asarray(a.view(np.int32)), bc.asarray(b.view(np.int32)), out)
    np.testing.assert_array_equal(out.get(), (a.astype(np.int32) * b).sum(1))
    print("The dot products match NumPy's.")


if __name__ == "__main__":
    if bc.cuda.is_available():
        main()
    else:
        print("Skipped: PTX needs an NVIDIA GPU.")
