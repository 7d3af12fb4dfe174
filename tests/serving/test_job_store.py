"""Where jobs are kept: on a disk and in buckets, within their time and size. None of this starts Ray."""

import asyncio
import os
import tempfile
import time
from types import SimpleNamespace

import pytest

from clipgist import UsageError, storage
from clipgist.serving.jobs.queue import JobQueue
from clipgist.serving.jobs.records import Ending, Job, Progress
from clipgist.serving.jobs.sources import find_source
from clipgist.serving.jobs.store import JobStore
from clipgist.serving.jobs.views import read_status
from clipgist.serving.jobs.worker import MAX_STARTS, JobWorker
from clipgist.serving.readiness import Readiness
from clipgist.serving.refusals import ApiError
from clipgist.settings.serve import ServiceSettings

JOB = Job(video="a.mp4", model="m")


def upload(size):
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    file.write(bytes(size))
    return file


def names(store, job_id):
    return sorted(store.listing().get(job_id, ()))


def check_a_jobs_life(location):
    """Takes jobs from their upload to their expiry. The tests of buckets call this too."""
    store = JobStore(location, hours=1, max_bytes=11_111)
    store.check_writable()
    storage.save(other := f"{location}/{'a' * 32}/mine.txt", bytes(50_000))
    first = store.create(JOB, upload(3000))
    second = store.create(JOB, storage.stat(store.video_of(first, JOB)))
    assert storage.read(store.video_of(second, JOB)) == bytes(3000)
    assert read_status(store, first).status == "queued"

    store.put(first, "made/old/reel.mp4", bytes(1500))
    time.sleep(1.1 if storage.is_remote(location) else 0.02)
    store.put(first, "made/new/reel.mp4", bytes(1000))
    with pytest.raises(ApiError, match="jobs_full"):
        store.create(JOB, upload(4000))
    with pytest.raises(ApiError, match="too_large"):
        store.create(JOB, upload(10_001))
    assert (len(store.listing()), "made/old/reel.mp4" in names(store, first)) == (2, True)
    third = store.create(JOB, upload(1500))
    assert [name for name in names(store, first) if "reel" in name] == ["made/new/reel.mp4"]
    store.put(third, "clips.json", bytes(2500))  # A result may have what no video may.

    store.end(first, "cancelled")
    store.put(first, "clips.json", b"[]")
    store.clear_late_writes(first)
    assert (names(store, first), read_status(store, first).status) == (["ending.json"], "cancelled")
    store.end(second, "failed", "why")
    assert (names(store, second), read_status(store, second).error) == (["ending.json", "job.json"], "why")
    JobStore(location, hours=1e-9, max_bytes=1).end(third, "done")
    with pytest.raises(ApiError, match="unknown_job"):
        read_status(store, third)
    assert JobQueue(store, None, None, 1).sweep() == []
    assert (sorted(store.listing()), storage.stat(other).size) == (sorted([first, second]), 50_000)


def test_a_jobs_life_on_a_disk(tmp_path):
    check_a_jobs_life(str(tmp_path / "jobs"))


def test_a_sweep_takes_up_what_a_dead_process_left(tmp_path):
    store = JobStore(str(tmp_path), hours=1, max_bytes=10_000)
    live, abandoned, orphan, arriving = (store.create(JOB, upload(10)) for _ in range(4))
    for job_id in (orphan, arriving):
        os.remove(store.path(job_id, Job.FILE))
    for job_id, seconds in ((abandoned, 30), (orphan, 70), (arriving, 30)):
        for entry in store.listing()[job_id].values():
            os.utime(entry.location, (time.time() - seconds,) * 2)
    os.mkdir(empty := store.path("e" * 32))
    os.utime(empty, (time.time() - 70,) * 2)
    assert JobQueue(store, None, None, 1).sweep() == [abandoned]
    assert not os.path.exists(empty)
    assert store.listing().keys() == {live, abandoned, arriving}


@pytest.mark.parametrize(
    ("models", "progress", "cause"),
    [
        ({}, Progress(), "restarted without the model 'm'"),
        ({"m": None}, Progress(starts=MAX_STARTS), "never finished. Its worker was lost"),
        ({"m": None}, Progress(starts=MAX_STARTS, setback="No memory."), "never finished. No memory."),
    ],
)
def test_a_job_that_cannot_go_on_fails_with_the_cause(tmp_path, models, progress, cause):
    store = JobStore(str(tmp_path), hours=1, max_bytes=10_000)
    store.write(job_id := store.create(JOB, upload(10)), progress)
    assert asyncio.run(JobWorker(store, SimpleNamespace(models=models)).run(job_id, None)) is None
    assert cause in store.read(job_id, Ending).error


def test_a_decoder_that_cannot_see_the_folder_fails_the_job_and_a_full_queue_refuses(tmp_path):
    here, there = (JobStore(str(tmp_path / name), hours=1, max_bytes=10_000) for name in ("here", "there"))
    decoder = SimpleNamespace(run_job=SimpleNamespace(remote=JobWorker(there, None).run))

    async def run():
        jobs = JobQueue(here, decoder, Readiness([], None), 1)
        job_id = await jobs.submit(JOB, upload(10))
        with pytest.raises(ApiError, match="1 jobs are unfinished"):
            await jobs.submit(JOB, upload(10))
        while len(jobs):
            await asyncio.sleep(0.01)
        return job_id

    assert "cannot see the folder of jobs" in read_status(here, asyncio.run(run())).error


def test_a_job_fails_with_the_cause_once_a_worker_has_been_gone_for_long(tmp_path):
    store, readiness = JobStore(str(tmp_path), hours=1, max_bytes=10_000), Readiness([], None)
    decoder = SimpleNamespace(run_job=SimpleNamespace(remote=lambda *_: asyncio.Future()))

    async def run():
        jobs = JobQueue(store, decoder, readiness, 1)
        job_id = await jobs.submit(JOB, upload(10))
        statuses = []
        for seconds in (0, 300, 601):
            readiness.note_running({"Decoder": 0, "Encoder": seconds})
            await asyncio.sleep(0.05)
            while seconds > 600 and len(jobs):
                await asyncio.sleep(0.01)
            statuses.append(read_status(store, job_id))
        return statuses

    *waiting, ended = asyncio.run(run())
    assert ([job.status for job in waiting], ended.status) == (["queued"] * 2, "failed")
    assert ended.error.startswith("No Encoder is running")


@pytest.mark.parametrize(
    "address",
    [
        *("s3://other/in/a.mp4", "gs://bucket/in/a.mp4", "s3://bucket/inner/a.mp4", "s3://bucket/in"),
        *(
            "s3://bucket/in/../a.mp4",
            "s3://bucket/in/..\\a.mp4",
            "s3://bucket/in//a.mp4",
            "s3://bucket/in/a\n",
        ),
        *("s3://bucket/in/jobs/a/video", "/etc/hostname", "http://127.0.0.1:9/a.mp4", "S3://bucket/in/a", ""),
    ],
)
def test_only_an_address_under_a_listed_prefix_is_looked_up(monkeypatch, address):
    monkeypatch.setattr(storage, "stat", lambda location: storage.Entry(location, 1, 0))
    settings = ServiceSettings(allow_source="s3://bucket/in/", jobs="s3://bucket/in/jobs")
    assert find_source("s3://bucket/in/a b.mp4", settings).location == "s3://bucket/in/a b.mp4"
    with pytest.raises(ApiError, match="forbidden_source"):
        find_source(address, settings)


@pytest.mark.parametrize("prefix", ["/videos", "s3://", "https://example.test"])
def test_a_prefix_must_be_in_a_bucket(prefix):
    with pytest.raises(UsageError, match="--allow-source: give a prefix"):
        ServiceSettings.load(allow_source=[prefix])
