"""What a stack of recurrent layers is, whichever device runs it."""

from collections.abc import Sequence
from typing import NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Shape

GATES = {"rnn_tanh": 1, "rnn_relu": 1, "gru": 3, "lstm": 4}

# The length of each sequence, or None if none is padded.
Lengths = tuple[int, ...] | None


class Network(NamedTuple):
    """Layers with no dropout between them. A "cell" is one direction of one layer, and has a row of each state."""

    kind: str
    input_size: int
    hidden_size: int
    proj_size: int  # 0 for none
    layers: int
    directions: int
    has_biases: bool
    tf32: bool

    @property
    def cells(self) -> int:
        return self.layers * self.directions

    @property
    def width(self) -> int:
        """Of what one cell gives."""
        return self.proj_size or self.hidden_size

    def state_shapes(self, batch: int) -> list[Shape]:
        """Return those of the hidden state and, for an LSTM, the cell state."""
        widths = (self.width, self.hidden_size) if self.kind == "lstm" else (self.width,)
        return [(self.cells, batch, width) for width in widths]

    def parameters(self, cell: int) -> dict[str, Shape]:
        """Return the names and shapes of a cell's parameters, in PyTorch's order."""
        rows = GATES[self.kind] * self.hidden_size
        columns = self.input_size if cell < self.directions else self.directions * self.width
        shapes: dict[str, Shape] = {"weight_ih": (rows, columns), "weight_hh": (rows, self.width)}
        if self.has_biases:
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
        if self.proj_size:
            shapes["weight_hr"] = (self.proj_size, self.hidden_size)
        return shapes

    def layer(self, number: int) -> "Network":
        return self._replace(layers=1, input_size=self.directions * self.width if number else self.input_size)


class Operands(NamedTuple):
    """What a network is run on, or the gradients of those. The input is (steps, batch, features)."""

    input: DeviceArray
    states: Sequence[DeviceArray | None]  # None stands for zeros
    params: Sequence[DeviceArray]
