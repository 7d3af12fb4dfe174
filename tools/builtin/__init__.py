"""Rebuilds the weights of the built-in models."""
