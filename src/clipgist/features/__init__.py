"""One pass from a video to every requested feature."""
