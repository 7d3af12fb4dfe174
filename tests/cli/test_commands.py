import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import cv2
import pytest

from clipgist.eye_tracking.settings import GazeSettings
from clipgist.models.settings import TrainSettings
from clipgist.settings.base import flag
from clipgist.settings.extract import ExtractSettings
from clipgist.settings.fetch import FetchSettings
from clipgist.settings.highlights import HighlightSettings
from clipgist.settings.serve import ServeSettings
from clipgist.settings.study import StudySettings
from tools.processes import ROOT, free_port, invoke


def test_help_loads_no_heavy_library():
    script = "import sys, clipgist.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"ray", "torch", "numpy", "pyarrow", "av", "cv2"} & set(loaded)


@pytest.mark.parametrize(
    ("command", "settings", "pages"),
    [
        ("extract", ExtractSettings, ["extract", "keywords"]),
        ("fetch", FetchSettings, ["fetch"]),
        ("gaze", GazeSettings, ["gaze"]),
        ("highlights", HighlightSettings, ["highlights"]),
        ("serve", ServeSettings, ["service"]),
        ("study", StudySettings, ["study"]),
        ("train", TrainSettings, ["study", "models", "memorability"]),
    ],
)
def test_every_setting_is_in_the_help_and_the_manual(command, settings, pages):
    text, manual = (
        invoke(command, "--help").output,
        "".join((ROOT / f"docs/{p}.md").read_text() for p in pages),
    )
    for name in settings.model_fields:
        assert flag(name) in text
        assert flag(name) in manual


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["extract", "--out", "s"], "SOURCE is needed"),
        (["extract", "nowhere", "--out", "s"], "no videos at nowhere"),
        (["extract", ".", "--out", "s", "--windows", "ten"], "'ten' is not a window"),
        (["extract", "https://example.org/watch", "--out", "s"], "`clipgist fetch` downloads"),
        (["score", "a.mp4", "--model", __file__], "is a file; a model is the folder"),
        (["extract", ".", "--out", "s", "--features", "smell"], "--features: there is no feature 'smell'"),
        (["status", "s"], "is not a store"),
        (["study", "--out", "s"], "STORE is needed"),
        (["train", "s", "--out", "m", "--kind", "oracle"], "--kind: there is no kind of model 'oracle'"),
        (["score", "a.mp4", "--model", "m"], "is not a model"),
        (["attention", "a.mp4", "--model", "m", "--out", "a.gif"], "must end in .json, .png or .mp4"),
        (["attention", "a.mp4", "--model", "m", "--out", "./a.mp4"], "is an input of this command"),
        (["fetch", "links.txt", "--out", "v"], "neither a link nor a file"),
        (["fetch", "--out", "v", "--cookeis", "c"], "no such option: --cookeis"),
        (["fetch", "--out", "v", "-x"], "cannot take options that need FFmpeg"),
    ],
)
def test_wrong_usage_exits_with_2_and_makes_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert message in result.stderr


def test_it_tells_its_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert invoke("--version").output == f"clipgist {version}\n"


def test_a_cluster_that_is_not_there_is_reported(tmp_path, walk):
    result = invoke("extract", walk, "--out", tmp_path, "--address", f"127.0.0.1:{free_port()}")
    assert result.exit_code == 1
    assert "cannot join the Ray cluster at 127.0.0.1" in result.stderr


def test_names_cannot_pose_as_options_or_drive_the_terminal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-\x1b[2J[red].mp4").touch()
    result = invoke("extract", "--out", "s", "--", "-\x1b[2J[red].mp4")
    assert result.exit_code == 1
    assert "-\\x1b[2J[red].mp4: the file is empty" in result.stdout


@pytest.mark.long
def test_the_demo_and_the_readmes_python(tmp_path, monkeypatch, inline):
    monkeypatch.chdir(tmp_path)
    result = invoke("demo")
    assert result.exit_code == 0, result.output
    assert cv2.imread("demo/averages.png").std() > 30
    assert cv2.imread("demo/attention.png").std() > 30
    assert json.loads(Path("demo/study/results.json").read_text())["headline"]["r2"] > 0.5
    assert invoke("demo").exit_code == 0
    assert result.stdout.count("invented") >= 4
    written = [*Path("demo/study").rglob("*.*"), Path("demo/model/model.json")]
    assert [path for path in written if "invented" not in path.read_text().lower()] == []
    assert Path("demo/study/report.html").read_text().count("data:image/jpeg") >= 9 + 10
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec(code, names := {})
    assert names["features"].shape == (186, 2048)
    assert len(names["result"].clips) == 31
