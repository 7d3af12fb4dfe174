"""Makes a slide show of titles and real photographs, from pictures that come with the dependencies."""

import cv2
import numpy as np
from matplotlib import cbook
from numpy.typing import NDArray
from sklearn.datasets import load_sample_image

ORDER = ("bars", "title", "temple", "portrait", "flower", "credits", "black")
_BAR_COLOURS = ((1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1))


def slides(size: tuple[int, int] = (320, 240)) -> dict[str, NDArray[np.uint8]]:
    """Return each slide of `ORDER` by its name, as an RGB image of this (width, height)."""
    portrait = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    pictures = {
        "bars": np.repeat(191 * np.array([_BAR_COLOURS], np.uint8), 64, axis=1),
        "title": _card(size, "A Red Flower"),
        "temple": load_sample_image("china.jpg"),
        "portrait": cv2.imread(str(portrait), cv2.IMREAD_COLOR_RGB),
        "flower": load_sample_image("flower.jpg"),
        "credits": _card(size, "Directed by", "Camera", "Edited by", "Music", "Thanks to"),
        "black": np.zeros((8, 8, 3), np.uint8),
    }
    return {
        name: np.asarray(cv2.resize(pictures[name], size, interpolation=cv2.INTER_AREA), np.uint8)
        for name in ORDER
    }


def _card(size: tuple[int, int], *lines: str) -> NDArray[np.uint8]:
    width, height = size
    image = np.full((height, width, 3), (10, 10, 40), np.uint8)
    scale = 1.1 / len(lines) ** 0.5 * (width / 320)
    for number, line in enumerate(lines, 1):
        place = (width // 8, number * height // (len(lines) + 1))
        cv2.putText(image, line, place, cv2.FONT_HERSHEY_DUPLEX, scale, (255, 255, 255), 1, cv2.LINE_AA)
    return image
