"""Batch, layer, group, RMS and local response normalization."""
