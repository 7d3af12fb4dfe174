"""The command as a laptop runs it, with its own private Ray."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from clipgist import extract
from tests.stores import assert_same, rows, vectors
from tools.processes import (
    alive,
    assert_loopback,
    clipgist,
    connections,
    family,
    invoke,
    kill,
    start,
    title,
    wait_for,
)

STAGES = {
    "Looking for videos",
    "Choosing the networks",
    "Reading the new files",
    "Reading the store",
    "Opening the videos",
    "Fetching the weights of timm/resnet50.tv_in1k, once",
    "Starting Ray",
    "Finding what the cluster has",
    "Reading the labels",
}


@pytest.fixture
def ray_folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield folder


def test_a_whole_run(tmp_path, walk, inline, ray_folder):
    videos, store, home = tmp_path / "videos", tmp_path / "store", tmp_path / "home"
    videos.mkdir()
    home.mkdir()
    shutil.copy(Path.home() / "ray_bootstrap_config.yaml", home)
    shutil.copy(walk, videos)
    (videos / "empty.mp4").touch()
    env = os.environ | {"HOME": str(home), "RAY_TMPDIR": ray_folder}
    seen, sockets = {}, set()
    with start(
        "extract", videos, "--out", store, "--windows", "1,full", "--address=local", env=env
    ) as process:

        def watch():
            for member in (members := family(process)):
                seen[member] = title(member) or seen.get(member, "")
            sockets.update(a for c in connections(members) for a in (c.laddr, c.raddr) if a)
            return process.poll() is not None

        wait_for(watch, every=0.3)
        output, messages = process.communicate()

    assert any("raylet" in name for name in seen.values())
    assert not any("dashboard.py" in name for name in seen.values())
    assert not alive(seen)
    assert_loopback(sockets)
    assert (os.listdir(home), os.listdir(ray_folder)) == (["ray_bootstrap_config.yaml"], [])
    assert process.returncode == 1
    # Progress is logged by the clock, so a line may fall in any stage. Nothing else may appear.
    assert all(" clips" in line or line in STAGES for line in messages.splitlines()), messages
    for expected in (
        "1 ok, 1 failed",
        "Clips    5",
        "clips a second",
        "decoding",
        "encoding",
        str(store),
        "empty.mp4: the file is empty",
    ):
        assert expected in output

    gist = pd.read_parquet(store / "gist")
    assert (len(gist), gist["features"][0].shape, gist["features"][0].dtype) == (10, (2048,), "float32")
    query = f"select g.window, count(*), max(end_s), min(len(features)) from '{store}/gist/*.parquet' g"
    assert duckdb.sql(query + " group by 1 order by 1").fetchall() == [
        ("1", 5, 30, 2048),
        ("full", 5, 30, 2048),
    ]
    status = json.loads(invoke("status", store, "--json").stdout)
    assert (status["clips"], status["windows"], status["files"]["failed"]) == (5, {"1": 5, "full": 5}, 1)
    assert clipgist("extract", videos, "--out", store, "--max-failures", 1)[0] == 0

    extract(videos, tmp_path / "without-ray", windows="1,full")
    assert_same(store, tmp_path / "without-ray")


def test_the_private_ray_needs_no_help_from_the_environment(monkeypatch):
    """Ray is not started here: the test looks at what it would have been started with."""
    import ray
    from ray._private import ray_constants, services
    from ray._private.node import Node

    from clipgist.pipeline.cluster import embedded_ray

    for name in [name for name in os.environ if name.startswith("RAY_")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    before, start_api_server, seen = dict(os.environ), Node.start_api_server, {}

    def init(**options):
        assert not ray_constants.ENABLE_RAY_CLUSTER
        seen.update(
            os.environ, ip=services.get_node_ip_address(), api=Node.start_api_server is start_api_server
        )

    monkeypatch.setattr(ray, "init", init)
    with embedded_ray({}):
        pass
    assert (seen["ip"], seen["api"], seen["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]) == ("127.0.0.1", False, "0")
    assert len(seen["RAY_AUTH_TOKEN"]) == 64
    assert dict(os.environ) == before


@pytest.mark.parametrize(
    "where", [[], pytest.param(["--address=local"], marks=pytest.mark.long)], ids=["in process", "on Ray"]
)
def test_ctrl_c_leaves_no_process_and_keeps_the_work(tmp_path, walk, ray_folder, where):
    arguments = ["extract", walk, "--out", tmp_path / "s", "--clip-seconds", 1, "--stride-seconds", 0.1]
    with start(
        *arguments, *where, start_new_session=True, env=os.environ | {"RAY_TMPDIR": ray_folder}
    ) as process:
        try:
            wait_for(lambda: len(list(tmp_path.glob("s/gist/*"))) > 1)
            started = family(process)
            second = invoke(*arguments)
            os.killpg(process.pid, signal.SIGINT)
            _, messages = process.communicate(timeout=30)
            assert not alive(started)
        finally:
            kill(family(process))
    assert second.exit_code == 1
    assert "another run is writing" in second.stderr
    assert (process.returncode, os.listdir(ray_folder)) == (130, [])
    assert "Interrupted" in messages
    assert "Traceback" not in messages
    assert 0 < len(vectors(tmp_path / "s")) < 300
    assert "1 unfinished" in invoke("status", tmp_path / "s").stdout


@pytest.mark.long
def test_a_crashed_worker_is_explained_and_its_log_kept(tmp_path, walk, ray_folder):
    arguments = [
        "extract",
        walk,
        "--out",
        tmp_path,
        "--clip-seconds=1",
        "--stride-seconds=1",
        "--address=local",
    ]

    def encoding():
        return [one for one in family(process) if re.match(r"ray::MapWorker.*\.submit", title(one))]

    with start(*arguments, env=os.environ | {"RAY_TMPDIR": ray_folder}) as process:
        try:
            wait_for(encoding, every=0.02)[0].send_signal(signal.SIGSEGV)
            _, messages = process.communicate(timeout=200)
        finally:
            kill(family(process))
    assert (process.returncode, len(vectors(tmp_path))) == (0, 31), messages
    assert "A worker was lost: Fatal Python error: Segmentation fault" in messages
    logs = Path(re.search(r"Ray's logs are in (\S+)\.$", messages, re.MULTILINE)[1])
    assert any("Segmentation fault" in path.read_text() for path in logs.glob("worker-*.err"))


def test_a_small_job_does_not_even_import_ray(tmp_path, walk):
    script = f"""
import sys, clipgist
assert clipgist.extract({str(walk)!r}, "s", progress=False).new_clips == 5
assert "ray" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=200)
    assert len(vectors(tmp_path / "s")) == 5


@pytest.mark.long
def test_python_can_extract_twice_and_keeps_its_environment(tmp_path, walk):
    script = f"""
import os, ray, clipgist
for window in (1, 3):
    summary = clipgist.extract({str(walk)!r}, "s", windows=window, address="local", progress=False)
    assert summary.new_clips == 5
assert not ray.is_initialized() and "RAY_AUTH_TOKEN" not in os.environ
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=200
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert len(rows(tmp_path / "s", "gist", "clip_id")) == 10
