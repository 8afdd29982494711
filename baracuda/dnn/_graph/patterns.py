"""The broadcasts and reductions that cuDNN may be given.

It treats a convolution as a matrix product, with the batch and the spatial axes as one. Version 9.19 accepts a tensor
that has only some of those, and then gives wrong values or faults. With no product at all, it gets most broadcasts
wrong.
"""

import math
from collections.abc import Mapping, Sequence

from baracuda.bindings.cudnn import Status
from baracuda.dnn._graph.tensor import GraphTensor
from baracuda.errors import CudnnError

PRODUCTS = ("convolution", "matmul")


def stretched_tensors(
    steps: Sequence[GraphTensor], readers: Mapping[GraphTensor, list[GraphTensor]], results: Sequence[GraphTensor]
) -> dict[GraphTensor, GraphTensor]:
    """Return the tensors to broadcast beforehand, each with a tensor of the shape to give it, or raise CudnnError."""
    if not any(each._kind in PRODUCTS for each in steps):
        if len({each.shape for each in results}) > 1 or any(each._kind == "reduce" for each in steps):
            raise refusal("with no product, cuDNN cannot reduce, or give results of different shapes")
        return dict.fromkeys(steps, results[0])
    directions = {each._detail[0] for each in steps if each._kind == "convolution"}
    rank = max(each.ndim for each in steps)

    def shape(tensor: GraphTensor) -> tuple[int, ...]:
        return (1,) * (rank - tensor.ndim) + tensor.shape

    def fits(part: GraphTensor, whole: GraphTensor) -> bool:
        size = math.prod(part.shape)
        if not directions or size == 1 or shape(part) == shape(whole):
            return True
        return "weight" not in directions and size == shape(part)[1]

    stretched: dict[GraphTensor, GraphTensor] = {}
    after_product: set[GraphTensor] = set()
    for step in steps:
        if step._kind in PRODUCTS or after_product.intersection(step._operands):
            after_product.add(step)
        if step._kind == "reduce" and readers[step]:
            raise refusal("cuDNN cannot use the result of a reduction within its graph")
        if step._kind == "reduce" and not fits(step, step._operands[0]):
            raise refusal(f"cuDNN cannot reduce {step._operands[0].shape} to {step.shape} beside a convolution")
        if step._kind in PRODUCTS and step._operands[0] is step._operands[1] and step._operands[0]._kind != "input":
            raise refusal("cuDNN cannot take one computed tensor as both operands of a product")
        for operand in step._operands if step._kind == "pointwise" else ():
            if operand in after_product and shape(operand) != shape(step):
                raise refusal(f"cuDNN cannot broadcast a product of shape {operand.shape} to {step.shape}")
            if fits(operand, step):
                continue
            alike = all(each._kind == "pointwise" and each.shape == step.shape for each in readers[operand])
            if operand._kind != "input" or operand in results or not alike:
                raise refusal(f"cuDNN cannot broadcast {operand.shape} to {step.shape} beside a convolution")
            stretched[operand] = step
    return stretched


def refusal(reason: str) -> CudnnError:
    return CudnnError(reason, Status.NOT_SUPPORTED)
