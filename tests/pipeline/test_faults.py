"""SIGKILL in the middle of work, and at seeded random moments, on a cluster of a head and two workers."""

import re
import time
from contextlib import suppress
from functools import lru_cache
from random import Random

import psutil
import pytest

from benchmarks.footage import looped
from clipgist import extract
from clipgist.synthetic.footage import write_walk
from tests.conftest import run_inline
from tests.stores import assert_same, rows, snapshot, vectors
from tools.processes import Cluster, alive, clipgist, family, kill, start, title, wait_for

VICTIMS = ["driver", "decode worker", "encoder actor", "node"]
CLIPS = 36


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Footage whose decoding lasts about as long as its encoding, so that both are caught at work."""
    folder = tmp_path_factory.mktemp("faults")
    write_walk(folder / "seed.mp4", seconds=7, size=(640, 360), rate=60)
    for name, seconds in (("long", 145), ("short", 30), ("shorter", 20)):
        looped(folder / "seed.mp4", folder / f"videos/{name}.mp4", seconds)
    return folder / "videos"


@pytest.fixture(scope="module")
def cluster():
    with Cluster("--num-cpus=0") as cluster:
        for _ in range(2):
            cluster.add_node()
        yield cluster


def command(videos, store, cluster):
    return "extract", videos, "--out", store, "--address", cluster.address


def worked_on(output):
    return int(re.search(r"of which (\d+) were worked on", output)[1])


@pytest.fixture(scope="module")
def undisturbed(videos):
    """The store that the same videos give in this process, without Ray."""
    store = videos.parent / "undisturbed"
    with pytest.MonkeyPatch.context() as patch:
        run_inline(patch)
        summary = extract(videos, store, progress=False)
    assert (summary.new_clips, len(vectors(store))) == (CLIPS, CLIPS)
    return store


def is_decoding(worker):
    """Whether a worker is in a decode task, and its decoder has a video open."""
    return title(worker).startswith("ray::MapBatches(decode)") and any(
        file.path.endswith(".mp4") for decoder in worker.children() for file in decoder.open_files()
    )


def is_encoding(worker):
    return re.match(r"ray::MapWorker.*\.submit", title(worker))


def freeze_at_work(cluster, driver, is_working):
    """Wait for a worker that is at work, and suspend it there, so that it cannot finish before its kill."""

    @lru_cache(1)
    def workers(_half_second):
        """Listing all processes is slow, so it is done only twice a second."""
        return cluster.processes("")

    def catch():
        assert driver.poll() is None, f"the job ended before the kill: {driver.communicate()}"
        for worker in workers(time.monotonic() // 0.5):
            with suppress(psutil.NoSuchProcess):
                if is_working(worker):
                    worker.suspend()
                    if is_working(worker):
                        return worker
                    worker.resume()
        return None

    return wait_for(catch, 300, every=0.05)


def test_one_store_outlives_its_driver_a_decode_worker_an_encoder_and_a_node(
    videos, cluster, undisturbed, tmp_path
):
    """The driver dies after its first commit. The job that resumes takes the other three kills."""
    store = tmp_path / "store"
    with start(*command(videos, store, cluster), env=cluster.env) as driver:
        try:
            wait_for(lambda: len(list(store.glob("gist/*"))) > 1, 300, every=0.02)
            assert driver.poll() is None
            kill([driver])
        finally:
            kill(family(driver))
    commits = [snapshot(store / "gist")]
    to_do = CLIPS - len(vectors(store))
    assert 0 < to_do < CLIPS
    wait_for(lambda: not cluster.processes("ray::Map"))

    with start(*command(videos, store, cluster), env=cluster.env) as driver:
        try:
            kill([freeze_at_work(cluster, driver, is_decoding)])
            commits.append(snapshot(store / "gist"))
            encoder = freeze_at_work(cluster, driver, is_encoding)
            kill([encoder])
            commits.append(snapshot(store / "gist"))
            successor = freeze_at_work(cluster, driver, lambda other: other != encoder and is_encoding(other))
            [node] = [node for node in cluster.nodes if successor in family(node)]
            kill(family(node))
            commits.append(snapshot(store / "gist"))
            output, messages = driver.communicate(timeout=300)
        finally:
            kill(family(driver))
    print(messages)
    assert (driver.returncode, worked_on(output)) == (0, to_do), messages
    assert "A worker was lost" in messages
    assert "going on with" in messages
    assert all(committed.items() <= snapshot(store / "gist").items() for committed in commits)
    assert rows(store, "videos", "status") == [("ok",)] * 3
    assert_same(store, undisturbed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(20))
def test_the_store_ends_the_same(seed, videos, cluster, undisturbed, tmp_path):
    random, victim, store = Random(seed), VICTIMS[seed % 4], tmp_path / "store"
    wait_for(lambda: not cluster.processes("ray::Map"))  # The last run's workers.
    if len(alive(cluster.nodes)) < 2:
        cluster.add_node()
    with start(*command(videos, store, cluster), env=cluster.env) as driver:
        try:
            if victim == "decode worker":
                wait_for(lambda: cluster.processes("ray::MapBatches(decode)"))
                time.sleep(random.uniform(0, 2.5))
            elif victim == "driver" or random.random() < 0.6:
                wait_for(lambda: len(list(store.glob("gist/*"))) > 1)
                time.sleep(random.uniform(0, 0.7))
            else:
                wait_for(lambda: cluster.processes("ray::MapWorker"))
                time.sleep(random.uniform(0, 4))
            if victim == "driver":
                doomed = [driver]
            elif victim == "node":
                doomed = family(random.choice(alive(cluster.nodes)))
            else:
                name = "ray::MapBatches(decode)" if victim == "decode worker" else "ray::MapWorker"
                doomed = [random.choice(wait_for(lambda: cluster.processes(name), 10))]
            assert driver.poll() is None
            kill(doomed)
            committed = snapshot(store / "gist")
            output, messages = driver.communicate(timeout=300)
        finally:
            kill(family(driver))
    status, to_do = driver.returncode, CLIPS
    if victim == "driver":
        to_do -= len(vectors(store))
        status, output, messages = clipgist(*command(videos, store, cluster), env=cluster.env)
    print(f"{victim}: {len(committed) - 1} commits before; {messages}")
    assert (status, worked_on(output)) == (0, to_do), messages
    assert committed.items() <= snapshot(store / "gist").items()
    assert rows(store, "videos", "status") == [("ok",)] * 3
    assert_same(store, undisturbed)
