"""The public way to build cuDNN's operation graphs."""
