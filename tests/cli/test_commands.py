import re
import subprocess
import sys

import cv2
import pytest
from typer.testing import CliRunner

from clipgist.cli.app import app
from clipgist.settings.base import flag
from clipgist.settings.extract import ExtractSettings
from tests.processes import ROOT, free_port


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_help_loads_no_heavy_library():
    script = "import sys, clipgist.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"ray", "torch", "numpy", "pyarrow", "av", "cv2"} & set(loaded)


def test_every_setting_is_in_the_help_and_the_manual():
    text, manual = invoke("extract", "--help").output, (ROOT / "docs/extract.md").read_text()
    for name in ExtractSettings.model_fields:
        assert flag(name) in text
        assert flag(name) in manual


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["extract", "--out", "s"], "SOURCE is needed"),
        (["extract", "nowhere", "--out", "s"], "no videos at nowhere"),
        (["extract", ".", "--out", "s", "--windows", "ten"], "'ten' is not a window"),
        (["status", "s"], "is not a store"),
    ],
)
def test_wrong_usage_exits_with_2_and_makes_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert message in result.stderr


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


def test_the_demo_and_the_readmes_python(tmp_path, monkeypatch, inline):
    monkeypatch.chdir(tmp_path)
    result = invoke("demo")
    assert result.exit_code == 0, result.output
    assert "The first of 45 rows" in result.stdout
    assert cv2.imread("demo/averages.png").std() > 30
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec(code, names := {})
    assert names["features"].shape == (15, 2048)
