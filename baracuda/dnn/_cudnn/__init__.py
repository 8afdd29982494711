"""cuDNN's graph API: handles, operation graphs, the choice of an engine, and its runs."""
