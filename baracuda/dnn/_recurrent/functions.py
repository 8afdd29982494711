"""Recurrent layers, with the arguments of ``torch.lstm``, ``torch.gru``, ``torch.rnn_tanh`` and ``torch.rnn_relu``."""

from collections.abc import Collection
from typing import Any

from baracuda.dnn._recurrent.stack import Arguments, Gradients, Stack


def lstm(
    input: Any,
    hx: Any,
    params: Any,
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
    *,
    lengths: Any = None,
    seed: Any = None,
    tf32: bool = False,
    save: bool = False,
) -> tuple[Any, ...]:
    """Return the last layer's output at each step, and the last hidden and cell states: ``output, h_n, c_n``.

    ``input`` is (steps, batch, features), or (steps, features). ``hx`` is ``(h_0, c_0)``, each (layers * directions,
    batch, features), or None for zeros. ``params`` are those of a ``torch.nn.LSTM``, in its order and layout: for each
    layer and direction ``weight_ih``, ``weight_hh``, any ``bias_ih`` and ``bias_hh``, and any ``weight_hr``.

    ``lengths`` says where each sequence ends. The output is zero after that, and the states are those at its end.
    With ``train``, ``dropout`` falls on each layer's output but the last's, drawn from ``seed``: an integer or a
    generator. ``tf32`` lets a GPU round the operands of float32 products to 11 bits. With ``save``, what the backward
    pass can use is returned too.
    """
    given = input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first, lengths, seed, tf32
    return Stack("lstm", Arguments(*given)).forward(save)


def lstm_backward(
    grad: Any,
    input: Any,
    hx: Any,
    params: Any,
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
    *,
    lengths: Any = None,
    seed: Any = None,
    tf32: bool = False,
    saved: Any = None,
    skip: str | Collection[str] = (),
) -> Gradients:
    """Return the gradients of ``input``, of ``hx`` as a pair with None for a state not given, and of ``params``.

    ``grad`` is the output's gradient, or a tuple of one for each result, in which None stands for zeros. Dropout needs
    ``saved``, or the forward pass's integer ``seed``. The gradient of an argument that ``skip`` names is None.
    """
    given = input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first, lengths, seed, tf32
    return Stack("lstm", Arguments(*given)).backward(grad, saved, skip)


def gru(
    input: Any,
    hx: Any,
    params: Any,
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
    *,
    lengths: Any = None,
    seed: Any = None,
    tf32: bool = False,
    save: bool = False,
) -> tuple[Any, ...]:
    """Return ``output, h_n`` of gated recurrent units. ``hx`` is ``h_0`` or None; the rest is as for ``lstm``."""
    given = input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first, lengths, seed, tf32
    return Stack("gru", Arguments(*given)).forward(save)


def gru_backward(
    grad: Any,
    input: Any,
    hx: Any,
    params: Any,
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
    *,
    lengths: Any = None,
    seed: Any = None,
    tf32: bool = False,
    saved: Any = None,
    skip: str | Collection[str] = (),
) -> Gradients:
    """Return the gradients of ``input``, ``hx`` and ``params``, as ``lstm_backward`` does."""
    given = input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first, lengths, seed, tf32
    return Stack("gru", Arguments(*given)).backward(grad, saved, skip)


def rnn_tanh(
    input: Any,
    hx: Any,
    params: Any,
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
    *,
    lengths: Any = None,
    seed: Any = None,
    tf32: bool = False,
    save: bool = False,
) -> tuple[Any, ...]:
    """As ``gru``, for layers whose step is ``h = tanh(weight_ih @ x + bias_ih + weight_hh @ h + bias_hh)``."""
    given = input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first, lengths, seed, tf32
    return Stack("rnn_tanh", Arguments(*given)).forward(save)


def rnn_tanh_backward(
    grad: Any,
    input: Any,
    hx: Any,
    params: Any,
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
    *,
    lengths: Any = None,
    seed: Any = None,
    tf32: bool = False,
    saved: Any = None,
    skip: str | Collection[str] = (),
) -> Gradients:
    """Return the gradients of ``input``, ``hx`` and ``params``, as ``lstm_backward`` does."""
    given = input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first, lengths, seed, tf32
    return Stack("rnn_tanh", Arguments(*given)).backward(grad, saved, skip)


def rnn_relu(
    input: Any,
    hx: Any,
    params: Any,
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
    *,
    lengths: Any = None,
    seed: Any = None,
    tf32: bool = False,
    save: bool = False,
) -> tuple[Any, ...]:
    """As ``rnn_tanh``, with ``max(x, 0)`` for its activation."""
    given = input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first, lengths, seed, tf32
    return Stack("rnn_relu", Arguments(*given)).forward(save)


def rnn_relu_backward(
    grad: Any,
    input: Any,
    hx: Any,
    params: Any,
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
    *,
    lengths: Any = None,
    seed: Any = None,
    tf32: bool = False,
    saved: Any = None,
    skip: str | Collection[str] = (),
) -> Gradients:
    """Return the gradients of ``input``, ``hx`` and ``params``, as ``lstm_backward`` does."""
    given = input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first, lengths, seed, tf32
    return Stack("rnn_relu", Arguments(*given)).backward(grad, saved, skip)
