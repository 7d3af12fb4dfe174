"""A file in; upright, timed frames and their averages out."""
