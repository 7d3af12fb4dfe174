"""Another package adds a feature and a kind of model, and every command works with them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from clipgist import UsageError, load_model, open_store
from tests.media import street, write
from tools.processes import clipgist
from tools.service import serve
from tools.synthetic import info

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples/plugin"
OTHER_MODELS = """
import json, clipgist, pytest

scored = {}
context = {"features": "colour", "kind": "context", "model_option": "penalty=0.01"}
for name, settings in {"context": context, "embed": {"features": "embed"}}.items():
    model = clipgist.train("store", name, progress=False, **settings)
    scored[name] = [clip.score for clip in model.score("videos/v3.mp4").clips]
    stored = clipgist.predict("store", model).table["score"].to_pylist()[12:16]
    assert scored[name] == pytest.approx(stored, abs=1e-4)
print(json.dumps(scored))
"""


def run(*arguments):
    status, output, messages = clipgist(*arguments)
    assert status == 0, messages
    return output


def test_the_feature_is_short():
    assert len((EXAMPLE / "clipgist_example/colour.py").read_text().splitlines()) < 60


@pytest.mark.long
def test_from_pip_install_to_the_service(tmp_path, monkeypatch):
    """The same job and service also carry `embed`, with a real encoder."""
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, source], check=True
    )
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    (videos := tmp_path / "videos").mkdir()
    for number in range(8):
        heat, images = np.random.default_rng(number).random(4), street(4, seed=number)
        for image, value in zip(images, np.repeat(heat, 10), strict=True):
            image[:, : int(value * image.shape[1]), 0] = 255
        write(videos / f"v{number}.mp4", images)
        (videos / f"v{number}.info.json").write_text(json.dumps(info(f"v{number}", 4, heat.tolist())))

    run(
        *("extract", videos, "--out", store := tmp_path / "store", "--address", "local"),
        *("--clip-seconds", 1, "--stride-seconds", 1, "--features", "colour,embed"),
        *("--feature-option", "colour.bins=4", "--embed-model", "facebook/dinov2-small"),
    )
    assert json.loads((store / "store.json").read_text())["features"]["colour"] == {"bins": 4}
    histograms = np.array(pq.read_table(store / "colour")["features"].to_pylist())
    np.testing.assert_allclose(histograms.reshape(32, 3, 4).sum(axis=2), 1, atol=1e-6)

    video = videos / "v3.mp4"
    run("train", store, "--out", tmp_path / "colour", "--features", "colour")
    assert json.loads((tmp_path / "colour/model.json").read_text())["held_out"]["spearman"] > 0.8
    clips = json.loads(run("score", video, "--model", tmp_path / "colour", "--json"))["clips"]
    scored = json.loads(subprocess.check_output([sys.executable, "-c", OTHER_MODELS], cwd=tmp_path))
    scored["colour"] = [clip["score"] for clip in clips]

    with serve("--model", *(tmp_path / name for name in scored)) as service:
        for name in scored:
            query = {"model": name, "pictures": True}
            answer = service.client.post("/v1/attention", params=query, content=video.read_bytes()).json()
            assert [clip["score"] for clip in answer["clips"]] == pytest.approx(scored[name], abs=0.005)
            assert np.shape(answer["clips"][0]["spatial"]) == ((1, 16, 16) if name == "embed" else (1, 7, 7))

    # This process does not have the package.
    with pytest.raises(UsageError, match=r"store: there is no feature 'colour'.*install it"):
        open_store(store)
    with pytest.raises(UsageError, match="colour: there is no feature 'colour'"):
        load_model(tmp_path / "colour")
