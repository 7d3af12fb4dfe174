"""Memory does not follow a clip's frames, and impossible rates are refused."""

import tracemalloc
from dataclasses import replace
from fractions import Fraction
from itertools import count

import av
import numpy as np
import pytest

from clipgist.errors import VideoError
from clipgist.extraction.decoding import decode_chunk
from clipgist.extraction.spec import Output, VideoChunk
from clipgist.features.pixels import RawPixels
from clipgist.video import clip_meter, flags, timeline
from clipgist.video.sampling import Sampling
from clipgist.video.stills import Shape
from tests.media import averages, read, spec, write


def repeated(path, frames, rate):
    """Write one small key frame again and again."""
    seed = write(path.with_name("seed.mp4"), [np.full((16, 16, 3), 99, np.uint8)] * 2, options={"g": "1"})
    with av.open(str(seed)) as old, av.open(str(path), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        stream.time_base = Fraction(1, rate)
        data = [bytes(packet) for packet in old.demux(video=0)][1]
        for number in range(frames):
            packet = av.Packet(data)
            packet.stream = stream
            packet.time_base = Fraction(1, rate)
            packet.pts = packet.dts = number
            packet.duration = 1
            packet.is_keyframe = True
            new.mux(packet)
    return path


def test_memory_does_not_follow_a_clips_frames(tmp_path):
    samplings = {rule: Sampling(rule, 2, Shape(16)) for rule in ("ends", "centres", "moments")}
    plan = spec(windows="5,full")
    features = plan.features | {rule: RawPixels(sampling) for rule, sampling in samplings.items()}
    plan = replace(plan, outputs=(*plan.outputs, *map(Output, samplings)), features=features)

    def peak(frames):
        path = repeated(tmp_path / "a.mp4", frames, frames)
        tracemalloc.start()
        try:
            clip, _ = decode_chunk(VideoChunk("f", str(path)), plan)
            assert (clip.frame_count, len(clip.inputs)) == (frames, 4)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few = peak(1000)
    assert peak(4000) - few < 3000 * 100  # What remains is each frame's time.


def test_a_high_speed_burst_is_read(tmp_path):
    [clip], end = read(repeated(tmp_path / "a.mp4", 2000, 250_000))
    assert (clip.frame_count, end.damage) == (2000, ())
    assert averages(clip)[0].image.mean(dtype=float) == pytest.approx(99 / 255, abs=0.01)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_an_impossible_rate_is_refused_before_any_frame_is_decoded(tmp_path, name):
    path, reads = repeated(tmp_path / name, 110_000, 20_000), count()
    with pytest.raises(VideoError, match="limit of 100,000 frames in 10 seconds"):
        next(decode_chunk(VideoChunk("f", str(path)), spec(), reads.__next__))
    assert next(reads) < (200 if name == "a.mp4" else 101_000)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_too_many_frames_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(timeline, "MAX_FRAME_RATE", 50)
    monkeypatch.setattr(timeline, "MAX_FRAMES", 900)
    with pytest.raises(VideoError, match="frames; cut it into parts"):
        read(repeated(tmp_path / name, 1000, 30))


def test_flags_are_the_same_wherever_the_batches_fall(monkeypatch):
    random = np.random.default_rng(0)
    found = set()
    for _ in range(150):
        levels = np.cumsum(random.choice([0, 10, 40, -40], random.integers(1, 14), p=[0.6, 0.2, 0.1, 0.1]))
        weights = random.integers(1, 9, len(levels))
        levels = np.abs(levels) % 256
        changes = np.abs(np.diff(levels.astype(np.float32) / 255))
        cut = any(
            change > 0.06 and change > 2 * max([0, *changes[max(n - 3, 0) : n], *changes[n + 1 : n + 4]])
            for n, change in enumerate(changes)
        )
        expected = (cut, 2 * weights[levels < 0.12 * 255].sum() > weights.sum(), True)
        for batch in (1, 2, 5, 256):
            monkeypatch.setattr(clip_meter, "_BATCH", batch)
            meter = clip_meter.ClipMeter(np.arange(len(levels)), weights, np.ones(len(levels), int), None)
            for level in levels:
                meter.add(flags.Thumbnail(np.full((2, 2), level, np.uint8), (0, 255)))
            assert meter.finish() == (expected, None)
        found.add(expected)
    assert len(found) == 4
