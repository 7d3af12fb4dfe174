"""SIGKILL at seeded random moments, on a cluster of a head and two workers."""

import re
import time
from random import Random

import pytest

from benchmarks.footage import looped
from clipgist.video.walk import write_walk
from tests.stores import assert_same, rows, snapshot, vectors
from tools.processes import Cluster, alive, clipgist, family, kill, start, wait_for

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
def undisturbed(videos, cluster):
    store = videos.parent / "undisturbed"
    status, output, messages = clipgist(*command(videos, store, cluster), env=cluster.env)
    assert (status, worked_on(output), len(vectors(store))) == (0, CLIPS, CLIPS), messages
    return store


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.long] * (n > 0)) for n in range(20)])
def test_the_store_ends_the_same(seed, videos, cluster, undisturbed, tmp_path):
    random, victim, store = Random(seed), VICTIMS[seed % 4], tmp_path / "store"
    wait_for(lambda: not cluster.processes("ray::Map"))  # The last run's workers.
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
    if victim == "node":
        cluster.add_node()
    print(f"{victim}: {len(committed) - 1} commits before; {messages}")
    assert (status, worked_on(output)) == (0, to_do), messages
    assert committed.items() <= snapshot(store / "gist").items()
    assert rows(store, "videos", "status") == [("ok",)] * 3
    assert_same(store, undisturbed)
