"""Stored results in, pictures out."""
