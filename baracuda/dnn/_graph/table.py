"""The pointwise operations and reductions of ``Graph``: one row each, with cuDNN's mode and a twin in array code."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs as u
from baracuda._routines.searching import where
from baracuda.bindings.cudnn import PointwiseMode as Mode
from baracuda.bindings.cudnn import ReduceTensorOp
from baracuda.dnn._activation_table import ACTIVATIONS
from baracuda.special import erf


class Pointwise(NamedTuple):
    mode: Mode
    twin: Callable[..., DeviceArray]  # takes the operands, and then the parameters
    signature: str  # the operands and then the result, each "f" for floating or "b" for boolean
    parameters: Mapping[str, tuple[str, float]] = {}  # for each of our names, cuDNN's and the default


def _activation(name: str, mode: str, **parameters: tuple[str, float]) -> dict[str, Pointwise]:
    row = ACTIVATIONS[name]
    return {
        name: Pointwise(Mode[f"{mode}_FWD"], row.forward, "ff", parameters),
        f"{name}_backward": Pointwise(Mode[f"{mode}_BWD"], row.backward, "fff", parameters),
    }


POINTWISE: dict[str, Pointwise] = {
    "add": Pointwise(Mode.ADD, u.add, "fff"),
    "subtract": Pointwise(Mode.SUB, u.subtract, "fff"),
    "multiply": Pointwise(Mode.MUL, u.multiply, "fff"),
    "divide": Pointwise(Mode.DIV, u.divide, "fff"),
    "fmod": Pointwise(Mode.MOD, u.fmod, "fff"),
    "power": Pointwise(Mode.POW, u.power, "fff"),
    "maximum": Pointwise(Mode.MAX, u.maximum, "fff"),
    "minimum": Pointwise(Mode.MIN, u.minimum, "fff"),
    "add_square": Pointwise(Mode.ADD_SQUARE, lambda a, b: a + b * b, "fff"),
    "negative": Pointwise(Mode.NEG, u.negative, "ff"),
    "abs": Pointwise(Mode.ABS, u.absolute, "ff"),
    "ceil": Pointwise(Mode.CEIL, u.ceil, "ff"),
    "floor": Pointwise(Mode.FLOOR, u.floor, "ff"),
    "reciprocal": Pointwise(Mode.RECIPROCAL, u.reciprocal, "ff"),
    "sqrt": Pointwise(Mode.SQRT, u.sqrt, "ff"),
    "rsqrt": Pointwise(Mode.RSQRT, lambda x: 1 / u.sqrt(x), "ff"),
    "exp": Pointwise(Mode.EXP, u.exp, "ff"),
    "log": Pointwise(Mode.LOG, u.log, "ff"),
    "sin": Pointwise(Mode.SIN, u.sin, "ff"),
    "cos": Pointwise(Mode.COS, u.cos, "ff"),
    "tan": Pointwise(Mode.TAN, u.tan, "ff"),
    "erf": Pointwise(Mode.ERF, erf, "ff"),
    "equal": Pointwise(Mode.CMP_EQ, u.equal, "ffb"),
    "not_equal": Pointwise(Mode.CMP_NEQ, u.not_equal, "ffb"),
    "greater": Pointwise(Mode.CMP_GT, u.greater, "ffb"),
    "greater_equal": Pointwise(Mode.CMP_GE, u.greater_equal, "ffb"),
    "less": Pointwise(Mode.CMP_LT, u.less, "ffb"),
    "less_equal": Pointwise(Mode.CMP_LE, u.less_equal, "ffb"),
    "logical_and": Pointwise(Mode.LOGICAL_AND, u.logical_and, "bbb"),
    "logical_or": Pointwise(Mode.LOGICAL_OR, u.logical_or, "bbb"),
    "logical_not": Pointwise(Mode.LOGICAL_NOT, u.logical_not, "bb"),
    "where": Pointwise(Mode.BINARY_SELECT, where, "bfff"),
    **_activation("relu", "RELU"),
    **_activation("leaky_relu", "RELU", negative_slope=("relu_lower_clip_slope", 0.01)),
    **_activation("hardtanh", "RELU", min_val=("relu_lower_clip", -1.0), max_val=("relu_upper_clip", 1.0)),
    **_activation("elu", "ELU", alpha=("elu_alpha", 1.0)),
    **_activation("gelu", "GELU"),
    **_activation("gelu_tanh", "GELU_APPROX_TANH"),
    **_activation("silu", "SWISH"),
    **_activation("softplus", "SOFTPLUS", beta=("softplus_beta", 1.0)),
    **_activation("sigmoid", "SIGMOID"),
    **_activation("tanh", "TANH"),
}


class Reduction(NamedTuple):
    operator: ReduceTensorOp
    twin: Callable[..., Any]  # takes an array, ``axis`` and ``keepdims``
    rounds: bool = False  # whether the order of its terms matters


REDUCTIONS: dict[str, Reduction] = {
    "sum": Reduction(ReduceTensorOp.ADD, lambda x, **how: x.sum(**how), True),
    "prod": Reduction(ReduceTensorOp.MUL, lambda x, **how: x.prod(**how), True),
    "min": Reduction(ReduceTensorOp.MIN, lambda x, **how: x.min(**how)),
    "max": Reduction(ReduceTensorOp.MAX, lambda x, **how: x.max(**how)),
    "max_abs": Reduction(ReduceTensorOp.AMAX, lambda x, **how: abs(x).max(**how)),
}
