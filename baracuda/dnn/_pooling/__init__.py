"""Max and average pooling, over sliding or adaptive windows."""
