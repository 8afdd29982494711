"""Neural-network operations and their gradients, with the names and arguments of ``torch.nn.functional``."""

from baracuda.dnn._attention import scaled_dot_product_attention, scaled_dot_product_attention_backward
from baracuda.dnn._convolution import (
    conv1d,
    conv1d_backward,
    conv2d,
    conv2d_backward,
    conv3d,
    conv3d_backward,
    conv_transpose1d,
    conv_transpose1d_backward,
    conv_transpose2d,
    conv_transpose2d_backward,
    conv_transpose3d,
    conv_transpose3d_backward,
)
from baracuda.dnn._graph import Graph
from baracuda.dnn._graph_plan import GraphPlan
from baracuda.dnn._graph_tensor import GraphTensor
from baracuda.dnn._options import Options, get_options, options, set_options
from baracuda.dnn._recurrent import (
    gru,
    gru_backward,
    lstm,
    lstm_backward,
    rnn_relu,
    rnn_relu_backward,
    rnn_tanh,
    rnn_tanh_backward,
)

__all__ = [
    "Graph",
    "GraphPlan",
    "GraphTensor",
    "Options",
    "conv1d",
    "conv1d_backward",
    "conv2d",
    "conv2d_backward",
    "conv3d",
    "conv3d_backward",
    "conv_transpose1d",
    "conv_transpose1d_backward",
    "conv_transpose2d",
    "conv_transpose2d_backward",
    "conv_transpose3d",
    "conv_transpose3d_backward",
    "get_options",
    "gru",
    "gru_backward",
    "lstm",
    "lstm_backward",
    "options",
    "rnn_relu",
    "rnn_relu_backward",
    "rnn_tanh",
    "rnn_tanh_backward",
    "scaled_dot_product_attention",
    "scaled_dot_product_attention_backward",
    "set_options",
]
