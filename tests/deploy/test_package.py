"""The project as people get it: a wheel, a git URL, or a clone, with its README and walk-throughs."""

import json
import os
import re
import shutil
import signal
import sys
import zipfile
from contextlib import ExitStack

import pandas as pd
import pytest

from tests.fetching.site import PLUGINS, Site, make_files
from tests.manual import Terminal, run
from tools.isolation import isolated
from tools.processes import (
    ROOT,
    Cluster,
    alive,
    assert_loopback,
    family,
    free_port,
    kill,
    listening_addresses,
    wait_for,
)
from tools.service import launch

pytestmark = pytest.mark.long


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """In it, neither this checkout nor its environment can be found. It takes gigabytes, so it is removed."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    others = [path for path in os.get_exec_path() if not path.startswith(sys.prefix)]
    monkeypatch.setenv("PATH", os.pathsep.join([f"{sys.base_prefix}/bin", *others]))
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture
def clone(folder):
    """A repository of the files that git would take from the working tree."""
    names = run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], ROOT).split("\0")
    for name in filter(lambda name: (ROOT / name).is_file(), names):
        (folder / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / "clone" / name)
    run("git init && git add . && git -c user.name=test -c user.email=test commit -m test", folder / "clone")
    return folder / "clone"


def assert_serves(command, port, cwd, env=None):
    with launch(command, port, cwd=cwd, env=env) as service:
        page = service.client.get("/").text
        assets = re.findall(r'(?:src|href)="/?([\w/]+\.(?:js|css))"', page)
        assert {service.client.get(f"/{asset}").status_code for asset in assets} == {200}
        assert len(service.post(cwd / "demo/new-walk.mp4").json()["clips"]) == 31


def test_from_a_wheel_and_from_a_git_url(folder, clone, walk):
    """With the newest dependencies that the ranges allow. The second install finds them already there."""
    run("python3 -m venv env && env/bin/pip wheel --no-deps ./clone", folder)
    [wheel] = folder.glob("*.whl")
    sources = {name.removeprefix("src/") for name in run("git ls-files src", clone).split()}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == sources
    assert {
        "clipgist/py.typed",
        "clipgist/serving/page/index.html",
        "clipgist/reports/templates/base.html",
    } < sources

    pip, clipgist = (folder / "env/bin" / name for name in ("pip", "clipgist"))
    for number, source in enumerate([wheel, f"git+{clone.as_uri()}"]):
        (work := folder / f"work-{number}").mkdir()
        run([pip, "install", source], work)
        assert "Top moments" in run([clipgist, "score", walk], work)
        assert "demo/study/report.html" in run([clipgist, "demo"], work)
        assert_serves([clipgist, "serve", "--model", "demo/model", "--port", port := free_port()], port, work)

        (work / "links.txt").write_text("http://127.0.0.1:9/video\n")
        fetch = [clipgist, "fetch", "links.txt", "--out", "videos", "--retries", "0"]
        run(run(fetch, work, status=2).splitlines()[-1], work)
        assert "Failed   1," in run(fetch, work, status=1)
        run([pip, "uninstall", "--yes", "clipgist", "yt-dlp"], work)


def test_the_readmes_commands_as_typed(folder, clone, walk):
    """Links lead to a site on loopback, `make serve` gets a free port, and `make test` one file of tests."""
    readme = (clone / "README.md").read_text()

    def serve(script):
        port = free_port()
        assert_serves(["bash", "-c", script], port, clone, {"ARGS": f"--port {port}"})

    (folder / "site").mkdir()
    with Site(make_files(folder / "site")) as site:
        (clone / "links.txt").write_text("\n".join(site.add(f"v{n}", [n / 9, 0.5]) for n in range(6)))
        shutil.copy(walk, clone / "my.mp4")
        env = {"PYTHONPATH": str(PLUGINS / "site"), "PYTEST_ADDOPTS": "tests/test_settings.py"}
        Terminal(clone, env, servers={"make serve": serve}).follow(clone / "README.md")
        site.shutdown()
    assert {"demo", "serve", "test"} <= set(re.findall(r"(?m)^make (\w+)", readme))
    assert (clone / "cuts/my/reel.mp4").is_file()
    assert (clone / "study/report.html").is_file()
    assert (clone / "model/model.json").is_file()
    for code in re.findall(r"(?s)```python\n(.*?)```", readme):
        run([clone / ".venv/bin/python", "-c", code], clone)


@pytest.fixture(params=["clone", "wheel"])
def terminal(request, tmp_path):
    """An empty folder and home, with this clone's environment or with nothing but a wheel installed."""
    with ExitStack() as stack:
        env = {}
        if request.param == "wheel":
            request.getfixturevalue("clone")
            run("python3 -m venv env && env/bin/pip wheel --no-deps ./clone", tmp_path)
            run("env/bin/pip install *.whl && rm -rf clone", tmp_path)
            env["PATH"] = os.pathsep.join([str(tmp_path / "env/bin"), os.environ["PATH"]])
        stack.enter_context(isolated())
        (tmp_path / "empty").mkdir()
        yield Terminal(tmp_path / "empty", env)


def follow_one_video(terminal):
    terminal.follow(ROOT / "docs/first-video.md")
    scores = pd.read_csv(terminal.cwd / "slides.csv")
    is_photograph = scores.start_s.between(8, 19)
    assert scores.score[is_photograph].min() > scores.score[~is_photograph].max()
    [segment] = json.loads((terminal.cwd / "cuts/slides/highlights.json").read_text())["segments"]
    assert (segment["start_s"], segment["end_s"]) == (8, 12), "the temple"
    assert (terminal.cwd / "slides.png").stat().st_size


def follow_your_audience(terminal):
    terminal.follow(ROOT / "docs/your-audience.md")
    held_out = json.loads((terminal.cwd / "channel/model/model.json").read_text())["held_out"]
    assert held_out["signal"]
    assert held_out["ranking"]["kendall"] > held_out["baselines"]["builtin"]["ranking"]["kendall"]
    assert (terminal.cwd / "cuts/new-walk/reel.mp4").stat().st_size


def follow_the_papers(terminal):
    """The head is started as typed, with options added for free ports, and is ended by Ctrl-C."""
    with ExitStack() as stack:
        clusters = []

        def start(script):
            def as_typed(command):
                options = [word for word in command[2:] if word not in ("--head", "--block")]
                before, _, last = script.rpartition("\n")
                return ["bash", "-c", f'{before}\nexec {last} "$@"', "bash", *options]

            cluster = Cluster(cwd=terminal.cwd, dashboard=True, env=terminal.env, through=as_typed)
            del cluster.env["RAY_AUTH_TOKEN"]  # The page makes its own.
            clusters.append(stack.enter_context(cluster))
            terminal.addresses["http://127.0.0.1:8265"] = cluster.dashboard

        terminal.servers["ray start"] = start
        terminal.follow(ROOT / "docs/papers-on-a-cluster.md")
        [head] = clusters[0].processes("ray start")
        started = family(head)
        stack.callback(kill, started)
        assert_loopback(listening_addresses(started))
        head.send_signal(signal.SIGINT)
        wait_for(lambda: not alive(started), 60)
    assert json.loads((terminal.cwd / "walks/study/results.json").read_text())["headline"]["r2"] > 0
    assert json.loads((terminal.cwd / "walks/model/model.json").read_text())["kind"] == "attention"


def test_the_walk_throughs_as_typed(terminal):
    """One folder takes all three, as it would for a reader, but none uses another's files."""
    follow_one_video(terminal)
    follow_your_audience(terminal)
    follow_the_papers(terminal)
