"""Predicted gaze follows the picture between the frames that have a map."""

import cv2
import numpy as np

from clipgist.models.plots.gaze_overlay import follow

SIDE = 224


def scenery(seed):
    noise = np.random.default_rng(seed).integers(0, 256, (14, 28, 1), np.uint8).repeat(3, axis=2)
    return cv2.resize(noise, (2 * SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def spot(x):
    rows, columns = (np.indices((28, 28)) + 0.5) * SIDE / 28
    return np.exp(-((columns - x) ** 2 + (rows - SIDE / 2) ** 2) / 200)


def peak_x(heat):
    return (heat.max(axis=0).argmax() + 0.5) * SIDE / heat.shape[1]


def test_a_map_moves_with_a_pan_and_does_not_fade_across():
    frames = [(n, scenery(0)[:, 4 * n : 4 * n + SIDE].copy()) for n in range(30)]
    followed = list(follow(frames, {5: spot(160), 25: spot(80)}))
    assert [index for index, _, _ in followed] == list(range(30))
    for index, _, heat in followed:
        assert abs(peak_x(heat) - (180 - 4 * index)) < 6
        assert heat.max() > 0.8


def test_no_map_crosses_a_cut():
    frames = [(n, scenery(n // 4)[:, :SIDE].copy()) for n in range(12)]
    heats = [heat for _, _, heat in follow(frames, {1: spot(50), 10: spot(170)})]
    assert all(abs(peak_x(heat) - 50) < 4 and heat[:, -40:].max() < 0.01 for heat in heats[:4])
    assert not any(heat.any() for heat in heats[4:8])
    assert all(abs(peak_x(heat) - 170) < 4 and heat[:, :40].max() < 0.01 for heat in heats[8:])
