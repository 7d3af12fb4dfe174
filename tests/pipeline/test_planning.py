from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipgist.extraction.spec import VideoChunk
from clipgist.inputs.sources import find_files
from clipgist.pipeline import local_executor, probe
from clipgist.pipeline.probe import Estimate
from clipgist.pipeline.resources import Capacity, plan_resources
from clipgist.pipeline.tasks import plan_tasks, size_up
from clipgist.video.reader import VideoMetadata
from clipgist.video.spans import SECOND
from tests.media import spec

RECIPE = spec()


def sized(durations, *, splittable=True, stored=None):
    metadata = VideoMetadata("h264", 1920, 1080, 30, None, indexed=splittable, splittable=splittable)
    return [
        size_up(
            VideoChunk(str(number), "-", stored=stored or {}), Estimate(metadata, seconds * SECOND), RECIPE
        )
        for number, seconds in enumerate(durations)
    ]


def plan(durations, slots, **options):
    return plan_tasks(sized(durations, **options), slots)


@given(st.lists(st.integers(1, 9000), min_size=1, max_size=12), st.integers(1, 70), st.integers(0, 1 << 200))
def test_the_pieces_of_each_file_cover_all_time_once(durations, slots, done):
    chunks = defaultdict(list)
    for task in plan(durations, slots, stored=dict.fromkeys(RECIPE.outputs, done)):
        for chunk in task:
            chunks[chunk.file_id].append((chunk.first, chunk.stop))
    assert len(chunks) == len(durations)
    for bounds in chunks.values():
        firsts, stops = zip(*sorted(bounds), strict=True)
        assert (*firsts, None) == (0, *stops)


@pytest.mark.parametrize(
    ("durations", "slots"),
    [([60], 2), ([120], 2), ([60] * 3, 2), ([60] * 5, 2), ([120], 4), ([300], 8), ([3600], 8)],
)
def test_no_core_is_idle_for_long_at_the_end(durations, slots):
    busy = [0] * slots
    for task in plan(durations, slots):
        ends = [chunk.stop or durations[int(chunk.file_id)] // 5 - 1 for chunk in task]
        busy[busy.index(min(busy))] += sum(end - chunk.first for end, chunk in zip(ends, task, strict=True))
    assert sum(busy) / (slots * max(busy)) > 0.85


@pytest.mark.parametrize(
    ("seconds", "cores", "has_gpu", "needed"),
    [
        (36_000, 2, False, False),
        (36_000, 8, False, False),
        (36_000, 9, False, True),
        (36_000, 2, True, True),
        (60, 64, True, False),
    ],
)
def test_ray_is_started_only_where_it_gains(monkeypatch, seconds, cores, has_gpu, needed):
    monkeypatch.setattr(local_executor, "cores", lambda: cores)
    monkeypatch.setattr(local_executor.networks, "has_gpu", lambda: has_gpu)
    assert local_executor.needs_ray(sized([seconds]), RECIPE) == needed


def test_three_videos_fill_64_cores():
    assert 64 <= len(plan([3600] * 3, 64)) <= 300


def test_50000_clip_files_are_grouped():
    assert 64 <= len(plan([10] * 50_000, 64)) <= 1500


def test_a_video_that_must_be_read_from_its_start_is_not_split():
    assert len(plan([3600], 64, splittable=False)) == 1


@pytest.mark.parametrize("cpus", [1, 2, 3, 4, 5, 64, 1000])
def test_decoders_and_encoders_all_fit(cpus):
    found = plan_resources(Capacity(cpus, 0, min(cpus, 64)))
    assert found.max_encoders * found.encoder_threads >= found.max_decoders == cpus
    assert found.max_decoders * found.decoder_cpus + found.encoder_cpus <= cpus


def test_gpus_take_the_encoder_off_the_cpus():
    found = plan_resources(Capacity(32, 4, 8))
    assert (found.max_decoders, found.max_encoders, found.encoder_gpus, found.encoder_cpus) == (32, 4, 1, 0)


def test_a_cluster_that_can_grow_gets_no_limits_and_work_to_grow_on():
    found = plan_resources(Capacity(2, 1, 2, elastic=True))
    assert (found.max_decoders, found.max_encoders, found.slots) == (None, None, 32)


def test_files_that_are_not_opened_are_judged_by_their_size(tmp_path, walk, monkeypatch):
    monkeypatch.setattr(probe, "_OPENED", 1)
    (tmp_path / "big.mp4").write_bytes(walk.read_bytes())
    (tmp_path / "half.mp4").write_bytes(bytes(walk.stat().st_size // 2))
    found, failures = probe.estimate(find_files([str(tmp_path)], store="-").files, stall_seconds=30)
    assert ([round(estimate.duration / SECOND, 1) for estimate in found.values()], failures) == (
        [31, 15.5],
        {},
    )
