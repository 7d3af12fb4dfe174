"""The project as people get it: a wheel, a git URL, or a clone and its README."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.fetching.site import PLUGINS, Site, make_files
from tools.processes import ROOT, free_port
from tools.service import launch

pytestmark = pytest.mark.long


def run(command, cwd, env=None, status=0):
    """Gives all that it printed."""
    done = subprocess.run(
        command,
        shell=isinstance(command, str),
        executable="bash" if isinstance(command, str) else None,
        cwd=cwd,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=3600,
    )
    assert done.returncode == status, f"{command}\n{done.stdout[-6000:]}"
    return done.stdout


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
    readme, activation = (clone / "README.md").read_text(), ""
    commands = "".join(re.findall(r"(?s)```sh\n(.*?)```", readme)).replace("\\\n", "").splitlines()
    (folder / "site").mkdir()
    with Site(make_files(folder / "site")) as site:
        (clone / "links.txt").write_text("\n".join(site.add(f"v{n}", [n / 9, 0.5]) for n in range(6)))
        shutil.copy(walk, clone / "my.mp4")
        env = {"PYTHONPATH": str(PLUGINS / "site"), "PYTEST_ADDOPTS": "tests/test_settings.py"}
        for command in commands:
            if command.startswith("make serve"):
                port = free_port()
                assert_serves(["bash", "-c", command], port, clone, {"ARGS": f"--port {port}"})
            else:
                output = run(activation + command, clone, env)
                activation = "".join(re.findall(r"^source \S+ && ", command)) or activation
                assert "Traceback" not in output
        site.shutdown()
    assert {"make demo", "make serve", "make test"} <= {command.split("#")[0].strip() for command in commands}
    assert (clone / "cuts/my/reel.mp4").is_file()
    assert (clone / "study/report.html").is_file()
    assert (clone / "model/model.json").is_file()
    for code in re.findall(r"(?s)```python\n(.*?)```", readme):
        run([clone / ".venv/bin/python", "-c", code], clone)
