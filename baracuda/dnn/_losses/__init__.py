"""Cross-entropy and CTC."""
