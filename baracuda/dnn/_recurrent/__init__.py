"""RNN, LSTM and GRU layers: cuDNN on a GPU, and array code elsewhere."""
