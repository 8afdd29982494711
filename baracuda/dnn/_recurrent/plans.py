"""cuDNN's descriptors of a recurrent network and of a batch of sequences, and its calls on them."""

import ctypes
import functools
import itertools
from collections.abc import Iterator
from ctypes import c_int, c_size_t, c_void_p
from typing import Any

from baracuda._array.primitives import accumulator
from baracuda._backends.protocol import Task
from baracuda._backends.sections import sections
from baracuda._compiler.layout import Layout, Shape, dense_strides, intern
from baracuda._driver.libraries import LibraryObject
from baracuda._driver.status import check as check_driver
from baracuda.bindings import cudnn_rnn
from baracuda.bindings.cudnn import Status, check
from baracuda.bindings.cudnn_rnn import Algo, BiasMode, DataLayout, ForwardMode, InputMode, MathType, Mode, WgradMode
from baracuda.dnn._cudnn.handle import DATA_TYPES, cudnn_handle
from baracuda.dnn._recurrent.network import GATES, Lengths, Network
from baracuda.dtypes import UINT8, DType
from baracuda.errors import CudnnError, Error

_NETWORKS_KEPT = 128
_ANY_ADDRESS = 1 << 20  # cuDNN only adds offsets to it


class _Descriptors(LibraryObject):
    on_device = False

    def __init__(self, engine: Any) -> None:
        self.card = engine.backend.gpu
        super().__init__(self.card.context)
        self.library = cudnn_rnn.library()

    def new(self, kind: str) -> int:
        make, destroy = (getattr(self.library, f"cudnn{verb}{kind}Descriptor") for verb in ("Create", "Destroy"))
        return self.create(make, destroy, check, f"making cuDNN's {kind} descriptor")


class Described(_Descriptors):
    """A network. All its parameters lie in one array of the layout ``weights``, each at its one of the ``places``."""

    def __init__(self, engine: Any, network: Network, dtype: DType, algorithm: Algo) -> None:
        super().__init__(engine)
        self.engine, self.network, self.dtype, self.algorithm = engine, network, dtype, algorithm
        self._as_parameter_ = self.new("RNN")
        if dtype.itemsize == 2:
            math_type = MathType.TENSOR_OP_MATH
        else:
            math_type = MathType.DEFAULT_MATH if network.tf32 or dtype.itemsize == 8 else MathType.FMA_MATH
        status = self.library.cudnnSetRNNDescriptor_v8(
            self,
            algorithm,
            Mode[network.kind.upper()],
            BiasMode.DOUBLE_BIAS if network.has_biases else BiasMode.NO_BIAS,
            network.directions - 1,
            InputMode.LINEAR_INPUT,
            DATA_TYPES[dtype],
            DATA_TYPES[accumulator(dtype)],
            math_type,
            network.input_size,
            network.hidden_size,
            network.width,
            network.layers,
            None,
            cudnn_rnn.PADDED_IO_ENABLED,
        )
        check(status, "describing a recurrent network")
        size = c_size_t()
        check(self.library.cudnnGetRNNWeightSpaceSize(cudnn_handle(self.card), self, size), "sizing the weights")
        self.weights = intern(engine, dtype, (size.value // dtype.itemsize,))
        self._unread = self.new("Tensor"), self.new("Tensor")
        self.places = [place for cell in range(network.cells) for place in self._places(cell)]

    def _places(self, cell: int) -> Iterator[tuple[Layout, int]]:
        """Yield each parameter's layout and byte offset. cuDNN counts each gate apart, in the order of PyTorch's."""
        gates = GATES[self.network.kind]
        for name, shape in self.network.parameters(cell).items():
            kind, _, source = name.partition("_")
            first = ("ih", "hh", "hr").index(source) * gates
            count = 1 if source == "hr" else gates
            offsets = [self._offset(cell, number, kind == "bias") for number in range(first, first + count)]
            layout = intern(self.engine, self.dtype, shape)
            if any(b - a != layout.nbytes // count for a, b in itertools.pairwise(offsets)):
                raise CudnnError(f"cuDNN does not store the gates of {name} side by side", Status.NOT_SUPPORTED)
            yield layout, offsets[0]

    def _offset(self, cell: int, number: int, of_bias: bool) -> int:
        matrix, bias = c_void_p(), c_void_p()
        asked = (cell, self.weights.nbytes, _ANY_ADDRESS, number, self._unread[0], matrix, self._unread[1], bias)
        check(self.library.cudnnGetRNNWeightParams(cudnn_handle(self.card), self, *asked), "finding a parameter")
        return ((bias if of_bias else matrix).value or 0) - _ANY_ADDRESS


described = functools.lru_cache(_NETWORKS_KEPT)(Described)


def _ints(values: Shape) -> Any:
    return (c_int * len(values))(*values)


class Plan(_Descriptors):
    """A network on a batch. A task fills the parts of one array, which begin at the ``sections`` of their sizes.

    It takes the states of which ``given`` is true, and cuDNN reads zeros for the others.
    """

    def __init__(self, rnn: Described, steps: int, batch: int, lengths: Lengths, training: bool) -> None:
        super().__init__(rnn.engine)
        self.rnn, network = rnn, rnn.network
        self._mode = ForwardMode.TRAINING if training else ForwardMode.INFERENCE
        widths = network.input_size, network.directions * network.width
        shapes = [*[(steps, batch, width) for width in widths], *network.state_shapes(batch)]
        self.input, output, *states = (intern(rnn.engine, rnn.dtype, shape) for shape in shapes)
        self._x, self._y = (self._sequences(shape, lengths) for shape in shapes[:2])
        self._h, self._c = self._state(shapes[2]), self._state(shapes[-1])
        work, reserve = c_size_t(), c_size_t()
        status = self.library.cudnnGetRNNTempSpaceSizes(
            cudnn_handle(self.card), rnn, self._mode, self._x, work, reserve
        )
        check(status, "sizing a recurrent network's workspace")
        self._work = work.value
        self.reserve = intern(rnn.engine, UINT8, (reserve.value * training,))
        self.results = (output, *states, self.reserve)
        self.gradients = (self.input, *states, rnn.weights)

    def _sequences(self, shape: Shape, lengths: Lengths) -> int:
        made, zero = self.new("RNNData"), ctypes.c_double()
        status = self.library.cudnnSetRNNDataDescriptor(
            made,
            DATA_TYPES[self.rnn.dtype],
            DataLayout.SEQ_MAJOR_UNPACKED,
            *shape,
            _ints(lengths or (shape[0],) * shape[1]),
            None if lengths is None else ctypes.byref(zero),
        )
        check(status, "describing a batch of sequences")
        return made

    def _state(self, shape: Shape) -> int:
        made, strides = self.new("Tensor"), dense_strides(shape, range(3))
        status = self.library.cudnnSetTensorNdDescriptor(
            made, DATA_TYPES[self.rnn.dtype], 3, _ints(shape), _ints(strides)
        )
        check(status, "describing a state")
        return made

    def _check_run(self, status: int, action: str) -> None:
        """A call that fails midway leaves cuDNN's own streams unjoined, and the handle's later calls then race."""
        try:
            check(status, action)
        except Error:
            self.context.cuda.cuCtxSynchronize()
            cudnn_handle(self.card).renew()
            raise

    def forward(self, given: tuple[bool, ...]) -> Task:
        """It takes the input, the weights and the first states."""
        offsets = sections(each.nbytes for each in self.results)[:-1]
        rnn, reserved = self.rnn, self.reserve.nbytes

        def run(start: int, x: int, weights: int, *rest: int) -> None:
            y, *last, reserve = (start + offset for offset in offsets)
            hx, cx = _pairs(given, rest)
            states = (self._h, hx, last[0], self._c, cx, last[1] if len(last) > 1 else None)
            spaces = (rnn.weights.nbytes, weights, self._work, rest[-1], reserved, reserve if reserved else None)
            handle = cudnn_handle(self.card)
            status = self.library.cudnnRNNForward(
                handle, rnn, self._mode, None, self._x, x, self._y, y, *states, *spaces
            )
            self._check_run(status, "running a recurrent network")

        return Task(run, self._work)

    def backward(self, given: tuple[bool, ...], of_params: bool) -> Task:
        """It takes the input, the weights, the output, its gradient, the reserve, the first states, and the gradients
        of the last.
        """
        offsets = sections(each.nbytes for each in self.gradients)[:-1]
        _, spare, total = sections((self._work, self.reserve.nbytes))
        rnn, card, library, count = self.rnn, self.card, self.library, len(given) // 2

        def run(start: int, x: int, weights: int, y: int, dy: int, reserve: int, *rest: int) -> None:
            dx, *first, weights_grad = (start + offset for offset in offsets)
            hx, cx = _pairs(given[:count], rest)
            dhy, dcy = _pairs(given[count:], rest[sum(given[:count]) :])
            # cuDNN overwrites the reserve, which must serve any later backward pass too.
            scratch, nbytes = rest[-1], self.reserve.nbytes
            copied = card.context.cuda.cuMemcpyDtoDAsync(scratch + spare, reserve, nbytes, card.stream.handle)
            check_driver(copied, "copying a recurrent network's reserve")
            handle, spaces = cudnn_handle(card), (self._work, scratch, nbytes, scratch + spare)
            states = (self._h, hx, dhy, first[0], self._c, cx, dcy, first[1] if count > 1 else None)
            status = library.cudnnRNNBackwardData_v8(
                handle, rnn, None, self._y, y, dy, self._x, dx, *states, rnn.weights.nbytes, weights, *spaces
            )
            self._check_run(status, "finding the gradients of a recurrent network's inputs")
            if not of_params:
                return
            card.clear(weights_grad, rnn.weights.nbytes)  # cuDNN has declared WgradMode.SET, and does not implement it
            data = (self._x, x, self._h, hx, self._y, y, rnn.weights.nbytes, weights_grad)
            status = library.cudnnRNNBackwardWeights_v8(handle, rnn, WgradMode.ADD, None, *data, *spaces)
            self._check_run(status, "finding the gradients of a recurrent network's parameters")

        return Task(run, total, 1 + of_params)


def _pairs(given: tuple[bool, ...], addresses: tuple[int, ...]) -> tuple[int | None, int | None]:
    """Return the addresses of the hidden and the cell state, of which those that are given begin ``addresses``."""
    return addresses[0] if given[0] else None, addresses[given[0]] if given[1:] == (True,) else None
