"""Schedules extraction and training: on Ray, or in this process where that is faster."""
