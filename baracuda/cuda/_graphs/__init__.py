"""CUDA graphs: capturing array code, building by hand, and replaying."""
