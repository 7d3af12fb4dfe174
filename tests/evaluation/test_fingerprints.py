"""The rules that group videos by their fingerprints, on drawn and made-up footage whose sources are known."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from clipgist.evaluation.footage import group_tracks
from clipgist.evaluation.tracks import ClipFingerprint, make_tracks
from clipgist.video import clip_meter
from clipgist.video.display import Orientation
from clipgist.video.flags import Thumbnail
from tests import media

RATE = 12
UPRIGHT = Orientation()


def measured(frames, weights, orientation=UPRIGHT):
    count = len(frames)
    meter = clip_meter.ClipMeter(np.arange(count), np.array(weights), np.ones(count, int), orientation)
    for frame in frames:
        meter.add(Thumbnail(frame, (0, 255)))
    return meter.finish()[1]


def footage(random, seconds, ground=None, motion=15):
    """Frames of one cell a pixel, which drift around a fixed picture."""
    ground = random.uniform(60, 190, (6, 6)) if ground is None else ground
    drift = gaussian_filter1d(random.normal(size=(int(seconds * RATE), 6, 6)), 4, axis=0)
    return ground + 4 * motion * drift


def street(seconds, rate, seed):
    frames = media.street(seconds, rate, (96, 96), seed)
    return np.array([cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (32, 32)) for frame in frames])


def groups_of(videos, rate=RATE):
    random = np.random.default_rng(0)
    clips = []
    for number, frames in enumerate(videos):
        noisy = (frames + random.normal(0, 0.5, np.shape(frames))).clip(0, 255).round().astype("u1")
        clips.append(ClipFingerprint(number, "file", 0, measured(noisy, [10**6 // rate] * len(frames))))
    return group_tracks(make_tracks(clips), len(videos)).tolist()


def groups_of_files(paths, **settings):
    clips = [
        ClipFingerprint(number, "file", clip.span.start / 1e6, clip.fingerprint)
        for number, path in enumerate(paths)
        for clip in media.read(path, **settings)[0]
    ]
    return group_tracks(make_tracks(clips), len(paths)).tolist()


@pytest.mark.parametrize("batch", [1, 3, 256])
def test_a_fingerprint_is_the_edge_frames_and_the_mean_of_each_quarter_second(monkeypatch, batch):
    monkeypatch.setattr(clip_meter, "_BATCH", batch)
    random = np.random.default_rng(0)
    frames = random.integers(256, size=(20, 12, 12), dtype="u1")
    hundredths = [*random.choice([1, 4, 10], 19), 90]
    hundredths[-1] += 20 - sum(hundredths) % 25
    cells = frames.reshape(20, 6, 2, 6, 2).mean(axis=(2, 4))
    shown = np.repeat(cells, hundredths, axis=0)
    slots = [shown[start : start + 25].mean(axis=0) for start in range(0, len(shown), 25)]
    expected = np.rot90([*cells[[0, 1, -2, -1]], *slots], axes=(1, 2))
    found = measured(frames, [10_000 * n for n in hundredths], Orientation(transpose=True, flip_rows=True))
    assert np.abs(np.frombuffer(found, "u1") - expected.ravel()).max() <= 0.501


def test_overlapping_clips_make_the_track_of_the_whole_and_a_gap_starts_another():
    frames = footage(np.random.default_rng(0), 10)[:100].astype("u1")

    def tracks(*spans):
        clips = [(a / 10, measured(frames[a:b], [100_000] * (b - a))) for a, b in spans]
        return make_tracks(ClipFingerprint(0, "file", *clip) for clip in clips)

    for part, whole in zip(tracks((0, 40), (20, 60), (60, 100)), tracks((0, 100)), strict=True):
        assert np.array_equal(part, whole)
    assert tracks((0, 40), (70, 100)).lengths.tolist() == [8, 6]


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(2, 9), st.integers(1, 4 * RATE))
def test_cuts_of_one_fixed_camera_are_grouped_by_recording_at_any_offset(seed, cuts, step):
    random = np.random.default_rng(seed)
    room = random.uniform(60, 190, (6, 6))
    recordings = [footage(random, 45, room, motion=5) for _ in range(4)]
    videos = [frames[n * step : n * step + 9 * RATE] for frames in recordings for n in range(cuts)]
    assert groups_of(videos) == np.repeat(range(4), cuts).tolist()


@pytest.mark.parametrize("count", [4, 7, 60])
@pytest.mark.parametrize("opening", ["moving", "card", "black"])
def test_what_opens_and_closes_many_videos_joins_none_but_their_cuts_still_join(count, opening):
    random = np.random.default_rng(count)
    intro = footage(random, 6, motion=15 if opening == "moving" else 0)
    if opening == "black":
        intro[:] = 0
    videos = [np.concatenate([intro, footage(random, 16 + n / RATE), intro]) for n in range(count)]
    cut = videos[0][11 * RATE + 5 : 17 * RATE]
    assert groups_of([*videos, intro, cut]) == [*range(count + 1), 0]


def test_overlapping_cuts_of_streets_are_grouped_by_street():
    videos = [street(18, 1, seed)[start : start + 10] for seed in range(8) for start in range(0, 10, 2)]
    assert groups_of(videos, 1) == np.repeat(range(8), 5).tolist()


def test_a_compilation_joins_the_videos_that_it_quotes():
    random = np.random.default_rng(0)
    videos = [footage(random, 20) for _ in range(5)]
    compilation = np.concatenate([videos[0][50:160], videos[1][101:200], footage(random, 5)])
    assert groups_of([*videos, compilation]) == [0, 0, 1, 2, 3, 0]


def test_many_copies_of_one_video_are_one_group():
    random = np.random.default_rng(0)
    assert groups_of([footage(random, 8)] * 70 + [footage(random, 8)] * 70) == [0] * 70 + [1] * 70


@pytest.mark.parametrize(("seconds", "motion"), [(1, 15), (20, 0)])
def test_copies_of_short_or_still_videos_are_found(seconds, motion):
    random = np.random.default_rng(0)
    videos = [footage(random, seconds, motion=motion) for _ in range(5)]
    assert groups_of(videos + videos) == 2 * list(range(5))


def test_another_size_rate_quality_and_offset_make_no_difference(tmp_path):
    large = media.street(8, 15, (256, 144), 1)
    small = media.street(8, 6, (96, 54), 1)
    paths = [
        media.write(tmp_path / "a.mp4", large, rate=15, full_range=True),
        media.write(tmp_path / "b.mp4", small[8:], rate=6, options={"crf": "30"}),
        media.write(tmp_path / "c.mp4", media.street(8, 6, (96, 54), 2), rate=6),
    ]
    assert groups_of_files(paths, clip_seconds=2, stride_seconds=0.7) == [0, 0, 1]


@pytest.mark.parametrize(
    "rate",
    [
        10,
        pytest.param(
            1, marks=pytest.mark.xfail(strict=True, reason="a second later, other streets are just as near")
        ),
    ],
)
def test_consecutive_cuts_of_streets_are_grouped_by_street(rate):
    videos = [cut for seed in range(4) for cut in np.split(street(6, rate, seed), 3)]
    assert groups_of(videos, rate) == np.repeat(range(4), 3).tolist()
