"""A short film of real photographs among titles, made from pictures that come with the dependencies."""

import cv2
import numpy as np
from matplotlib import cbook
from sklearn.datasets import load_sample_image

from tests.media import write

SIZE = (320, 240)
ORDER = ("bars", "title", "temple", "portrait", "flower", "credits", "black")
FACE = (0.52, 0.33)
"""Where Grace Hopper's face is, as shares of her portrait's width and height."""


def card(*lines):
    image = np.full((*SIZE[::-1], 3), (10, 10, 40), np.uint8)
    scale = 1.1 / len(lines) ** 0.5
    for number, line in enumerate(lines, 1):
        place = (40, number * SIZE[1] // (len(lines) + 1))
        cv2.putText(image, line, place, cv2.FONT_HERSHEY_DUPLEX, scale, (255, 255, 255), 1, cv2.LINE_AA)
    return image


def slides():
    colours = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1)]
    portrait = cv2.imread(
        str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)), cv2.IMREAD_COLOR_RGB
    )
    pictures = {
        "bars": np.repeat(191 * np.array([colours], np.uint8), 64, axis=1),
        "title": card("A Red Flower"),
        "temple": load_sample_image("china.jpg"),
        "portrait": portrait,
        "flower": load_sample_image("flower.jpg"),
        "credits": card("Directed by", "Camera", "Edited by", "Music", "Thanks to"),
        "black": np.zeros((8, 8, 3), np.uint8),
    }
    return {name: cv2.resize(pictures[name], SIZE, interpolation=cv2.INTER_AREA) for name in ORDER}


def write_slides(path):
    """Each picture of `ORDER` is on screen for 2 s."""
    write(path, [image for image in slides().values() for _ in range(4)], rate=2)
    return path
