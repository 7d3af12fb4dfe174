"""Chunks that are decoded side by side in this process give what one decoder would."""

import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from clipgist.extraction import lanes
from clipgist.extraction.decoding import decode_chunk
from clipgist.extraction.local import local_pass
from clipgist.extraction.spec import ChunkResult, Clip, VideoChunk
from clipgist.extraction.splitting import decode_in_order, split_video
from tests.media import spec, street, views, write
from tests.references import cosine

RECIPE = replace(spec(clip_seconds=1, stride_seconds=0.5), ending=True)


@pytest.fixture(scope="module")
def pictures():
    return street(8.3, size=(96, 64))


def split(path, recipe=RECIPE, **chunk):
    return split_video(VideoChunk("a", str(path), **{"threads": 2} | chunk), recipe, stall_seconds=60)


@pytest.mark.parametrize("form", [("a.mp4", "libx264"), ("a.webm", "libvpx-vp9")])
def test_a_lone_video_in_chunks_gives_the_clips_of_the_whole(tmp_path, pictures, form):
    path = write(tmp_path / form[0], pictures, codec=form[1], options={"g": "5"})
    *whole, whole_end = decode_chunk(VideoChunk("a", str(path)), RECIPE)
    chunks = split(path)
    assert [(chunk.first, chunk.stop) for chunk in chunks] == [(0, 8), (8, None)]
    more = [replace(chunks[0], stop=12), replace(chunks[0], first=12, stop=13), replace(chunks[1], first=13)]
    for some in (chunks, more):
        *clips, end = decode_in_order(some, RECIPE, stall_seconds=60)
        assert [replace(clip, inputs={}) for clip in clips] == [replace(clip, inputs={}) for clip in whole]
        assert all(np.array_equal(image, views(whole)[key]) for key, image in views(clips).items())
        assert end == replace(whole_end, clip_count=len(whole))


@pytest.mark.parametrize("stride", [1, 0.5])
def test_chunks_bring_every_frame_that_clips_share_and_the_same_flags(tmp_path, pictures, stride):
    path = write(tmp_path / "a.mp4", pictures, options={"g": "7"})
    recipe = spec(clip_seconds=1, stride_seconds=stride, features="embed", embed_seconds=0.25)
    recipe = replace(recipe, ending=True, fingerprints=False)

    def by_step(clips):
        inputs = [clip.inputs["embed"] for clip in clips if clip.inputs]
        return {
            key["step"]: (key["time_s"], picture.image.tobytes())
            for one in inputs
            for key, picture in zip(one.frames, [each for each in one.value for _ in each.rows], strict=True)
        }

    *whole, _ = decode_chunk(VideoChunk("a", str(path)), recipe)
    chunks = split(path, recipe)
    assert len(chunks) == 2
    *clips, _ = decode_in_order(chunks, recipe, stall_seconds=60)
    assert [replace(clip, inputs={}) for clip in clips] == [replace(clip, inputs={}) for clip in whole]
    assert by_step(clips) == by_step(whole)
    assert list(by_step(whole))[:32] == list(range(32))


def test_a_video_that_would_not_gain_or_might_change_is_left_whole(tmp_path, pictures):
    path = write(
        tmp_path / "a.mp4", pictures, container_options={"movflags": "faststart"}, options={"g": "5"}
    )
    (cut_short := tmp_path / "short.mp4").write_bytes(path.read_bytes()[:-2000])
    (junk := tmp_path / "junk.mp4").write_bytes(b"junk" * 100)
    one_key = write(tmp_path / "one-key.mp4", pictures, options={"g": "999", "sc_threshold": "0"})
    no_index = write(tmp_path / "a.ts", pictures)
    assert len(split(path)) == 2
    for chunks in (
        split(path, threads=1),
        split(path, max_duration=7_000_000),
        split(path, replace(RECIPE, frame_stats=True)),
        *map(split, (cut_short, junk, one_key, no_index, tmp_path / "absent.mp4")),
    ):
        assert [(chunk.first, chunk.stop) for chunk in chunks] == [(0, None)]


def test_a_long_video_is_cut_into_chunks_that_can_wait_in_memory(tmp_path, pictures):
    path = write(tmp_path / "a.mp4", pictures, options={"g": "1"})
    chunks = split(path, spec(clip_seconds=0.1, stride_seconds=0.1))
    assert [chunk.first for chunk in chunks] == [0, 20, 41, 62]


def test_a_pass_gives_the_same_features_on_any_number_of_threads(tmp_path, pictures):
    path = write(tmp_path / "a.mp4", pictures[:50], options={"g": "5"})
    assert len(split(path)) == 2
    one, two = ([*local_pass(str(path), RECIPE, threads=threads)][:-1] for threads in (1, 2))
    assert [clip.number for clip in one] == [clip.number for clip in two] == list(range(10))
    vectors = [np.stack([clip.rows["gist"][0]["features"] for clip in clips]) for clips in (one, two)]
    assert cosine(*vectors).min() >= 0.9995


def test_lanes_wait_for_a_slow_reader_and_end_when_it_stops(monkeypatch):
    made = threading.Semaphore(0)
    threads = set()

    def endless(child, chunk, recipe, stall_seconds):
        threads.add(threading.current_thread())
        while True:
            made.release()
            yield Clip(chunk.file_id, 0, recipe.grid.span(0), 1, None)

    monkeypatch.setattr(lanes, "guarded_decode", endless)
    chunks = [VideoChunk(name, "-") for name in "abc"]
    with closing(lanes.decode_side_by_side(chunks, RECIPE, threads=2, stall_seconds=60)) as decoded:
        assert not isinstance(next(decoded), ChunkResult)
        # One clip has been read, each lane has 32 waiting, and each holds one more.
        assert all(made.acquire(timeout=60) for _ in range(1 + 2 * 33))
    for thread in threads:
        thread.join(60)
    assert [thread.is_alive() for thread in threads] == [False, False]
    assert not made.acquire(blocking=False)
