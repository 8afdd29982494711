"""Scaled dot-product attention: fused by cuDNN where it has a kernel, and otherwise array code."""
