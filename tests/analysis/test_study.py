import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error, r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_val_score

from clipgist import UsageError, add_labels, import_vectors, open_store, study
from tools.processes import invoke
from tools.synthetic import made_up_infos, write_store


def test_the_figures_match_scikit_learn_on_the_folds_that_are_written(tmp_path, made_up):
    results = study(made_up, tmp_path, experiments="features,windows,checks", progress=False)
    clips = pd.read_csv(tmp_path / "tables/predictions.csv")
    x = np.stack(open_store(made_up).gist("full")["features"].to_numpy()).astype(float)
    plain = cross_val_predict(Ridge(1), x, clips.label, cv=PredefinedSplit(clips.fold))
    headline = results["headline"]
    assert clips.groupby("video_id").fold.nunique().max() == 1
    assert headline["alpha_1"]["r2"] == pytest.approx(r2_score(clips.label, plain), abs=1e-6)
    assert headline["mse"] == pytest.approx(mean_squared_error(clips.label, clips.predicted))
    by_fold = cross_val_score(Ridge(1), x, clips.label, cv=PredefinedSplit(clips.fold))
    over_folds = results["windows"]["rows"][-1]["alpha_1"]["over_folds"]
    assert (over_folds["r2_mean"], over_folds["r2_std"]) == pytest.approx(
        (by_fold.mean(), by_fold.std()), abs=1e-6
    )
    assert f"<td>{by_fold.std():.3f}</td>" in (tmp_path / "report.html").read_text()
    curves = open_store(made_up).table("heatmaps")["value"].to_pylist()
    described = [(video["curve_sum"], video["curve_std"]) for video in results["videos"]]
    np.testing.assert_allclose(described, [(np.sum(curve), np.std(curve)) for curve in curves], atol=1e-6)
    assert [row["window"] for row in results["windows"]["rows"]] == ["1", "full"]
    assert {row["target"] for row in results["features"]["rows"]} == {"heat", "weighted"}
    assert {row["learner"]: row["spearman"] > 0.4 for row in results["checks"]["rows"]} == dict.fromkeys(
        ("Ridge", "SVR", "XGBoost"), True
    )
    assert results == json.loads((tmp_path / "results.json").read_text())

    study(made_up, tmp_path, experiments=[], progress=False)
    assert not (tmp_path / "tables/windows.csv").exists()


def test_imported_vectors_are_compared_on_the_clips_that_have_them(tmp_path):
    store = write_store(tmp_path / "s", made_up_infos(8, 200), signal=0)
    labels = open_store(store).labels().to_pandas()[10:]
    np.savez(tmp_path / "v.npz", clip_id=list(labels.clip_id), features=labels[["heat"]])
    import_vectors(store, tmp_path / "v.npz", name="oracle")
    results = study(store, tmp_path / "out", experiments="features,per-video", progress=False)
    assert (results["headline"]["clips"], results["headline"]["signal"]) == (312, False)
    rows = {row["features"]: row for row in results["features"]["rows"] if row["target"] == "heat"}
    assert {row["clips"] for row in rows.values()} == {302}
    assert min(rows["oracle"]["r2"], rows["gist (W = full) + oracle"]["r2"]) > 0.95
    assert "302 of 312 clips" in results["features"]["notes"][0]
    assert results["paired"]["rows"][0]["winner"] == "oracle"
    gist, oracle = results["added"]["rows"]
    assert (gist["adds"], oracle["adds"], oracle["best_other"]) == (False, True, "gist (W = full)")
    taus = [rows[name]["ranking"]["kendall"] for name in ("gist (W = full) + oracle", "gist (W = full)")]
    assert oracle["gain"] == pytest.approx(taus[0] - taus[1])
    assert "oracle to gist (W = full)" in (tmp_path / "out/report.html").read_text()
    assert results["per_video"]["comparisons"][0]["wins"] == 0


def test_every_experiment_keeps_to_an_official_split(tmp_path):
    store = write_store(tmp_path / "s", infos := made_up_infos(12, 200), signal=1, windows=["1", "full"])
    rows = [f"{one['id']},{'train' if n < 5 else 'val' if n < 6 else 'test'}" for n, one in enumerate(infos)]
    (tmp_path / "splits.csv").write_text("\n".join(["video_id,split", *rows]))
    add_labels(store, tmp_path / "splits.csv")
    results = study(store, tmp_path / "out", experiments="features,windows,checks,per-video", progress=False)
    x = np.stack(open_store(store).gist("full")["features"].to_numpy()).astype(float)
    y = open_store(store).labels()["heat"].to_numpy()
    plain = Ridge(1).fit(x[: 5 * 39], y[: 5 * 39]).predict(x[6 * 39 :])
    assert results["headline"]["alpha_1"]["r2"] == pytest.approx(r2_score(y[6 * 39 :], plain), abs=1e-6)
    for name in ("features", "paired", "added", "windows", "checks"):
        assert {row["videos"] for row in results[name]["rows"]} == {6}
    assert {row["video_id"] for row in results["per_video"]["rows"]} == {one["id"] for one in infos[:6]}


def test_too_few_videos_give_words_and_no_number(tmp_path):
    store = write_store(tmp_path / "s", made_up_infos(3, 60), signal=1)
    result = invoke("study", store, "--out", tmp_path / "out")
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert result.exit_code == 0
    assert result.stdout.startswith("Too few videos for a held-out figure")
    assert [results["headline"][name] for name in ("r2", "mse", "spearman")] == [None] * 3
    for name in ("features", "paired", "added", "windows", "checks", "per_video", "top_moments"):
        assert (results[name]["rows"], bool(results[name]["notes"])) == ([], True)


def test_the_preset_leaves_only_what_it_cannot_set(tmp_path):
    store = write_store(tmp_path / "s", made_up_infos(5, 1300), signal=1, windows=["1", "full"])
    found = [
        study(store, tmp_path / "out", preset=preset, experiments="windows", window_clips=n, progress=False)
        for preset, n in ((None, 500), ("paper", None))
    ]
    default, paper = ({row["what"] for row in results["differences_from_paper"]} for results in found)
    assert default - paper == {
        "Shortest video",
        "Least heatmap sum",
        "Trimmed from each end",
        "Headline's target",
        "Headline's metric",
        "Headline's penalty",
        "Clips for the W curve",
    }
    assert {"Folds", "Windows", "Videos"} < paper
    assert found[1]["headline"]["penalties"] == [1] * 5
    assert "a random 500 of the 1,295 clips" in (found[0]["windows"]["notes"][0])


def test_other_results_are_not_written_over(tmp_path, made_up):
    (tmp_path / "results.json").write_text('{"mine": 1}')
    with pytest.raises(UsageError, match="would be lost"):
        study(made_up, tmp_path)
