"""Searches a store for clips, by text or by likeness to a clip."""
