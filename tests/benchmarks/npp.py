"""NPP against the same operators of ``bc.image`` and array code: ``python -m tests.benchmarks.npp``."""

import numpy as np

import baracuda as bc
from baracuda import image
from baracuda.image import npp
from tests.benchmarks.rows import Row, despite_failures, median_seconds, show

FORMS = {
    "4096² RGB uint8": ((4096, 4096, 3), "uint8"),
    "4096² uint8": ((4096, 4096, 1), "uint8"),
    "4096² float32": ((4096, 4096, 1), "float32"),
    "64 of 512² RGB uint8": ((64, 512, 512, 3), "uint8"),
}
EDGE = {"border": "replicate"}
KERNEL = np.random.default_rng(0).random((5, 5)) / 12
PERSPECTIVE = [[0.9, 0.1, 20], [-0.05, 1.1, 10], [1e-5, 2e-5, 1]]


def scaled(x, factor):
    return int(x.shape[-3] * factor), int(x.shape[-2] * factor)


def saturating_sum(x):
    return x + x if x.dtype != "uint8" else bc.minimum(x.astype("uint16") + x, 255).astype("uint8")


def both(name, *arguments, **options):
    return [lambda x, module=module: getattr(module, name)(x, *arguments, **options) for module in (image, npp)]


# Ours, and NPP's.
OPERATORS = {
    "add": (saturating_sum, lambda x: npp.add(x, x)),
    "flip": both("flip"),
    "transpose": (lambda x: x.swapaxes(-3, -2).copy("C"), npp.transpose),
    "resize by 0.6": (
        lambda x: image.resize(x, scaled(x, 0.6), antialias=False),
        lambda x: npp.resize(x, scaled(x, 0.6)),
    ),
    "resize by 1.5": (lambda x: image.resize(x, scaled(x, 1.5)), lambda x: npp.resize(x, scaled(x, 1.5))),
    "rotate": both("rotate", 20),
    "warp_perspective": both("warp_perspective", PERSPECTIVE),
    "box_blur 5": both("box_blur", 5, **EDGE),
    "gaussian_blur 7": both("gaussian_blur", 7, 1.5, **EDGE),
    "median_blur 3": both("median_blur", 3, **EDGE),
    "median_blur 5": both("median_blur", 5, **EDGE),
    "filter2d 5": both("filter2d", KERNEL, **EDGE),
    "sobel": (
        lambda x: image.sobel(x, 1, 0, dtype="int16" if x.dtype == "uint8" else None, **EDGE),
        lambda x: npp.sobel(x, 1, 0, **EDGE),
    ),
    "dilate 3": (lambda x: image.dilate(x, 3), lambda x: npp.max_filter(x, 3)),
    "dilate 9": (lambda x: image.dilate(x, 9), lambda x: npp.max_filter(x, 9)),
}


def milliseconds(function, x):
    def run():
        result = function(x)
        bc.synchronize()
        return result

    for _ in range(3):  # what is repeated gets a plan, and may be compiled then
        run()
    return 1e3 * median_seconds(run, 0.005)


def rows():
    images = {form: (bc.random.random(shape) * 255).astype(dtype) for form, (shape, dtype) in FORMS.items()}

    def measure(case):
        name, form = case
        ours, theirs = (milliseconds(function, images[form]) for function in OPERATORS[name])
        yield Row(f"{name}, {form}", "ms", {"baracuda": ours, "npp": theirs})

    yield from despite_failures(measure, [(name, form) for name in OPERATORS for form in FORMS])


if __name__ == "__main__":
    show(rows())
