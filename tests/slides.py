"""A short film of real photographs among titles, made from pictures that come with the dependencies."""

from clipgist.synthetic.slides import slides
from tests.media import write

FACE = (0.52, 0.33)
"""Where Grace Hopper's face is, as shares of her portrait's width and height."""


def write_slides(path):
    """Each picture of `ORDER` is on screen for 2 s."""
    write(path, [image for image in slides().values() for _ in range(4)], rate=2)
    return path
