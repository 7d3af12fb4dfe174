"""How reels and thumbnails look: colour, orientation, sharpness and the crop."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from clipgist.editing.reel import write_reel
from clipgist.editing.reframing import crop_path, reel_sizes
from clipgist.editing.thumbnail import thumbnail_jpeg
from clipgist.models import builtin
from clipgist.video.stills import decompress
from tests.editing.footage import film, planned, shot, watch
from tests.media import write
from tests.video.making import join
from tests.video.test_twins import high_dynamic_range

SCENE = shot(1, 4)
RED = (255, 0, 0)


def reel_of(path, scores=(1,), **settings):
    plan = planned(path, list(scores), **settings)
    write_reel(plan, str(reel := path.with_name("reel.mp4")))
    return plan, reel


def assert_shows(path, expected=SCENE):
    plan, reel = reel_of(path)
    images = watch(reel)[1]
    assert np.shape(images) == np.shape(expected)
    errors = np.subtract(images, expected, dtype=float)
    assert np.abs(errors).mean() < 4
    # Encoding adds noise, but a wrong matrix or range would stretch or shift the colours.
    assert np.percentile(np.abs(cv2.blur(errors[0], (9, 9))), 95) < 5.5
    thumbnail = decompress(thumbnail_jpeg(plan)).astype(float)
    assert min(np.abs(thumbnail - image).mean() for image in expected) < 4
    with av.open(str(reel)) as container:
        frame = next(container.decode(video=0))
        assert (frame.format.name, frame.color_range == 2, frame.rotation) == ("yuv420p", False, 0)
        return frame.colorspace, frame.color_primaries, frame.color_trc


@pytest.mark.parametrize(
    ("how", "matrix"),
    [
        ({}, 2),
        ({"matrix": "itu709"}, 1),
        ({"matrix": "itu601", "full_range": True}, 6),
        ({"matrix": "itu709", "full_range": True, "pixels": "yuv420p10le"}, 1),
        ({"matrix": "bt2020"}, 1),
        ({"codec": "prores_ks", "pixels": "yuv422p10le", "matrix": "itu709"}, 1),
        ({"codec": "mjpeg", "pixels": "yuvj422p"}, 5),
        ({"codec": "png", "pixels": "rgba"}, 1),
    ],
    ids=str,
)
def test_colours_are_kept(tmp_path, how, matrix):
    assert assert_shows(write(tmp_path / "a.mov", SCENE, **how))[0] == matrix


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr_becomes_the_sdr_that_it_was_made_from(tmp_path, transfer):
    images = [high_dynamic_range(image, transfer) for image in SCENE]
    tags = {"color_trc": transfer, "color_primaries": 9}
    path = write(tmp_path / "a.mp4", images, pixels="yuv444p10le", matrix="bt2020", tags=tags)
    assert assert_shows(path) == (1, 1, 1)


@pytest.mark.parametrize(
    ("matrix", "store"),
    [
        ((0, 1, -1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((0, -1, 1, 0), lambda image: np.rot90(image, 3)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
def test_the_picture_is_upright(tmp_path, matrix, store):
    path = write(tmp_path / "a.mp4", list(map(store, SCENE)))
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    assert_shows(join(path, bytes(data)))


def test_pixels_become_square_and_sides_even(tmp_path):
    squeezed = [cv2.resize(image, (72, 64), interpolation=cv2.INTER_AREA) for image in SCENE]
    assert_shows(write(tmp_path / "a.mp4", squeezed, tags={"sample_aspect_ratio": Fraction(4, 3)}))
    odd = write(tmp_path / "a.mkv", [image[:63, :95] for image in SCENE], codec="ffv1", pixels="yuv444p")
    assert_shows(odd, [image[:62, :94] for image in SCENE])


def test_a_picture_that_changes_shape_gets_bars(tmp_path):
    narrow = [image[:, 16:80] for image in SCENE]
    path = join(tmp_path / "a.ts", write(tmp_path / "1.ts", SCENE), write(tmp_path / "2.ts", narrow))
    assert_shows(path, [*SCENE, *(np.pad(image, ((0, 0), (16, 16), (0, 0))) for image in narrow)])


def test_interlaced_video_shows_no_combs(tmp_path):
    fields = shot(1, 80)[::4]
    woven = [
        np.where(np.arange(64)[:, None, None] % 2, b, a)
        for a, b in zip(fields[::2], fields[1::2], strict=True)
    ]
    path = write(tmp_path / "a.mp4", woven, options={"flags": "+ildct", "x264-params": "tff=1"})

    def combing(images):
        return np.abs(np.diff(np.array(images, float).mean(axis=3), 2, axis=1)).mean()

    images = watch(reel_of(path)[1])[1]
    assert len(images) == len(woven)
    assert combing(images) < combing(watch(path)[1]) / 5


def test_the_thumbnail_is_the_sharp_well_exposed_frame_of_the_best_moment(tmp_path):
    grain = np.random.default_rng(0).integers(-25, 25, (32, 48, 1)).repeat(2, 0).repeat(2, 1)
    sharp = [(image + grain).astype(np.uint8) for image in shot(1, 200)]
    images = [cv2.GaussianBlur(image, (0, 0), 2) if 60 <= n < 120 else image for n, image in enumerate(sharp)]
    images[85] = sharp[85] // 3
    images[90] = cv2.convertScaleAbs(sharp[90], alpha=2.2)
    images[95] = sharp[95]
    plan = planned(write(tmp_path / "a.mp4", images), [0, 2, 0, 0, 3, 0, 0, 0, 2, 0], seconds=12)
    thumbnail = decompress(thumbnail_jpeg(plan)).astype(float)
    assert np.argmin([np.abs(thumbnail - image).mean() for image in images]) == 95


@pytest.mark.parametrize(
    ("shown", "ratio", "size"),
    [
        ((1920, 1080), 9 / 16, (608, 1080)),
        ((1920, 1080), 1, (1080, 1080)),
        ((1080, 1920), 9 / 16, (1080, 1920)),
        ((1080, 1920), 16 / 9, (1080, 608)),
        ((7680, 4320), None, (4096, 2304)),
    ],
)
def test_sizes(shown, ratio, size):
    assert reel_sizes(shown, ratio)[1] == size


@pytest.mark.parametrize("seed", range(5))
def test_gaze_that_flickers_moves_no_crop(seed):
    centres = np.random.default_rng(seed).normal(0.6, 0.04, (10, 1))
    profiles = np.exp(-(((np.linspace(0, 1, 14) - centres) / 0.12) ** 2))
    assert np.ptp(crop_path(list(profiles), np.arange(10.0), np.arange(0, 9, 0.04), 0.316)) == 0


@pytest.mark.parametrize("is_tall", [False, True])
def test_the_crop_follows_gaze_smoothly_and_jumps_only_at_cuts(tmp_path, monkeypatch, is_tall):
    def redness(images):
        maps = (np.abs(images - np.array(RED)).sum(axis=3) < 90).reshape(-1, 14, 16, 14, 16).mean(axis=(2, 4))
        return maps / maps.sum(axis=(1, 2), keepdims=True)

    monkeypatch.setattr(builtin, "gaze_of", redness)
    places = [*[25] * 30, *[160] * 30, *np.linspace(25, 165, 60).astype(int).tolist()]
    backdrops = [*shot(1, 30), *shot(2, 30), *shot(3, 60)]
    images = [
        cv2.circle(cv2.resize(b, (192, 108)), (x, 54), 8, RED, -1)
        for b, x in zip(backdrops, places, strict=True)
    ]
    stored = [image.swapaxes(0, 1) for image in images] if is_tall else images
    path = film(tmp_path / "a.mp4", stored)
    plan, reel = reel_of(path, [1] * 6, aspect="16:9" if is_tall else "9:16", max_seconds=4, min_seconds=1)
    lefts = [corner[is_tall] for segment in plan.segments for corner in segment.corners]
    shown = [image.swapaxes(0, 1) if is_tall else image for image in watch(reel)[1]]
    for image, crop, left, place in zip(images, shown, lefts, places, strict=True):
        assert np.abs(crop - image[:, left : left + 60].astype(float)).mean() < 5
        assert left + 8 <= place <= left + 52
    assert (len(set(lefts[:30])), len(set(lefts[30:60]))) == (1, 1)
    assert 0 <= np.diff(lefts[60:]).min() <= np.diff(lefts[60:]).max() <= 4
    assert np.abs(np.diff(lefts[60:], 2)).max() <= 2
    assert decompress(thumbnail_jpeg(plan)).shape == watch(reel)[1][0].shape
