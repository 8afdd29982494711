"""Small ONNX models, as bytes."""

import numpy as np
import pytest

WEIGHTS = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")
BATCHES = {"x": ((0, 4), (4, 4), (8, 4))}


def model(nodes, inputs, outputs, **constants):
    """Nodes are (operator, inputs, outputs, attributes), and tensors are name: (dtype, shape)."""
    helper = pytest.importorskip("onnx.helper")
    from onnx.numpy_helper import from_array

    def described(tensors):
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
            for name, (dtype, shape) in tensors.items()
        ]

    graph = helper.make_graph(
        [helper.make_node(op, reads.split(), writes.split(), **dict(*rest)) for op, reads, writes, *rest in nodes],
        "test",
        described(inputs),
        described(outputs),
        [from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


def layer(batch="n"):
    nodes = [("MatMul", "x w", "product"), ("Relu", "product", "y")]
    outputs = dict.fromkeys(("y", "product"), ("float32", [batch, 3]))
    return model(nodes, {"x": ("float32", [batch, 4])}, outputs, w=WEIGHTS)


def difference(dtype="float32"):
    tensor = (dtype, ["n"])
    return model([("Sub", "a input:1", "d")], {"a": tensor, "input:1": tensor}, {"d": tensor})


def reshaping():
    inputs = {"x": ("float32", [12]), "shape": ("int64", [2])}
    outputs = {"y": ("float32", ["rows", "columns"]), "size": ("int64", [2])}
    return model([("Reshape", "x shape", "y"), ("Shape", "y", "size")], inputs, outputs)


def nonzero():
    return model([("NonZero", "x", "places")], {"x": ("float32", [5, 6])}, {"places": ("int64", [2, "count"])})
