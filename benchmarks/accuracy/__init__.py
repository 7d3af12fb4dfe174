"""Measures clipgist against real people's labels, and writes docs/accuracy.md."""
