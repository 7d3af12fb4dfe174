"""Features that drift without regard to the labels must show no signal, however well shuffled folds do."""

import json

import cv2
import numpy as np
import pytest

from clipgist import extract, study
from tests import media
from tests.conftest import REAL_DATA
from tools.synthetic import drift, info, made_up_infos, write_store


def real_infos(count, seconds=None):
    infos = [json.loads(path.read_text()) for path in sorted((REAL_DATA / "heatmaps/converted").iterdir())]
    infos = [one for one in infos if 170 < one["duration"] < 340][:count]
    return [
        info(one["id"], seconds or one["duration"], [b["value"] for b in one["heatmap"]]) for one in infos
    ]


def film(folder, infos, *, follows):
    """A frame every 5 s of a scene that drifts. If it follows the curve, a disc grows with the heat."""
    folder.mkdir()
    for seed, one in enumerate(infos):
        random, count = np.random.default_rng(seed), int(one["duration"] // 5)
        values = [b["value"] for b in one["heatmap"]]
        heat = np.interp((np.arange(count) + 0.5) / count, (np.arange(100) + 0.5) / 100, values)
        frames = []
        for colours, value in zip(drift(random, count, 48, max(count / 100, 2)), heat, strict=True):
            small = (128 + (10 if follows else 50) * colours).clip(0, 255).astype(np.uint8).reshape(4, 4, 3)
            frames.append(cv2.resize(small, (128, 128), interpolation=cv2.INTER_CUBIC))
            if follows:
                cv2.circle(
                    frames[-1], (1024, 1024), round(16 * (8 + 48 * value)), (230, 30, 30), -1, cv2.LINE_AA, 4
                )
        media.write(folder / f"v{seed}.mp4", frames, rate="1/5")
        (folder / f"v{seed}.info.json").write_text(json.dumps(info(one["id"], 5 * count, values)))
    return folder


def check_across(results, report, follows):
    headline = results["headline"]
    assert headline["signal"] == follows
    assert headline["r2"] > 0.5 if follows else headline["r2"] <= 0.05
    assert headline["shuffled"]["r2"] > 0.5
    assert ("predicts replays with" in report) == follows


def check_within(results, report, follows):
    summary = results["per_video"]["summary"][0]
    assert summary["signal"] == follows
    assert summary["r2"] > 0.5 if follows else summary["r2"] <= 0.05
    assert summary["r2_shuffled"] > 0.8
    assert ("is not shown to predict stretches" in report) != follows
    aucs = {
        name: np.mean([row[name] for row in results["top_moments"]["rows"]])
        for name in ("auc", "auc_shuffled")
    }
    assert aucs["auc"] > 0.8 if follows else aucs["auc"] < 0.6
    same_block = np.mean([row["auc_same_block"] for row in results["top_moments"]["rows"]])
    assert same_block > 0.8 if follows else 0.35 < same_block < 0.65
    assert aucs["auc_shuffled"] > 0.85


def run(store, out, **settings):
    results = study(store, out, progress=False, **settings)
    within = results.get("per_video", {}).get("summary", [{}])[0]
    print({n: results["headline"][n] for n in ("r2", "shuffled")}, within)
    return results, (out / "report.html").read_text()


@pytest.mark.long
@pytest.mark.parametrize("follows", [True, False])
def test_on_made_up_features_of_80_minutes(tmp_path, follows):
    store = write_store(tmp_path / "s", made_up_infos(5, 4800), signal=2 * follows)
    found = run(store, tmp_path / "out", experiments="per-video,moments", moment_videos=2, moment_clips=200)
    check_across(*found, follows)
    check_within(*found, follows)
    assert "a random 2 of the 5 videos" in found[1]


@pytest.mark.long
@pytest.mark.real_data
@pytest.mark.parametrize("follows", [True, False])
def test_on_footage_with_real_curves(tmp_path, inline, follows):
    extract(film(tmp_path / "videos", real_infos(7), follows=follows), tmp_path / "s", progress=False)
    check_across(*run(tmp_path / "s", tmp_path / "out", experiments=[]), follows)


@pytest.mark.long
@pytest.mark.real_data
@pytest.mark.parametrize("follows", [True, False])
def test_on_footage_with_real_curves_stretched_to_80_minutes(tmp_path, follows):
    extract(film(tmp_path / "videos", real_infos(5, 4800), follows=follows), tmp_path / "s", progress=False)
    check_within(*run(tmp_path / "s", tmp_path / "out", experiments="per-video,moments"), follows)
