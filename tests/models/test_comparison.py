"""`compare`, and what `predict` and a card say of each video and model."""

import json
import shutil
from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from clipgist import UsageError, add_labels, compare, load_model, predict, train
from tests.test_released import RELEASED
from tools.processes import invoke
from tools.synthetic import made_up_infos, write_curve_store, write_store


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A store of one video that `model` learnt from and eight new ones, and a model of noise."""
    folder = tmp_path_factory.mktemp("compare")
    known = write_store(folder / "s", [*made_up_infos(8, 200)[:1], *made_up_infos(8, 100, seed=5)], signal=1)
    noise = write_store(folder / "n", made_up_infos(5, 60, seed=7), signal=0, seed=7)
    train(noise, folder / "noise", features="gist", progress=False)
    return known, folder / "noise"


def test_the_figures_are_those_of_a_paired_t_test_on_the_unseen_videos(world, model):
    store, noise = world
    taus = []
    for one in (model, noise):
        table = predict(store, one).to_pandas().query("video_id != 'v0-00'")
        taus.append([stats.kendalltau(v.score, v.label).statistic for _, v in table.groupby("video_id")])
    result = compare(store, model, noise)
    assert [one["kendall"] for one in result.models] == pytest.approx(np.mean(taus, axis=1))
    assert result.interval == pytest.approx(list(stats.ttest_rel(*taus).confidence_interval()))
    assert (result.videos, result.winner) == (8, "replay")
    assert result.left_out == {"whose footage a model learnt from": 1}
    assert result.verdict.startswith("replay is better than noise on 8 videos that neither learnt from")

    turned = json.loads(invoke("compare", store, noise, model, "--json").stdout)
    assert (turned["verdict"], turned["gain"]) == (result.verdict, pytest.approx(-result.gain))
    printed = invoke("compare", store, model, noise).stdout
    assert printed.startswith(result.verdict + "\n")
    assert load_model(noise).card.id in printed


def test_a_model_is_not_shown_to_differ_from_itself(world, model):
    result = compare(world[0], model, load_model(model))
    assert (result.winner, result.gain, result.interval) == (None, 0, [0, 0])
    assert "is not shown to differ" in result.verdict


def test_it_takes_videos_that_neither_learnt_from(tmp_path, made_up, model, world):
    with pytest.raises(UsageError, match="only 8 videos whose footage a model learnt from"):
        compare(made_up, world[1], model)
    few = compare(
        write_store(tmp_path / "s", made_up_infos(3, 60, seed=9), signal=1, seed=9), model, world[1]
    )
    assert (few.verdict[:28], few.winner, few.interval) == ("Too few videos for a verdict", None, None)


def test_scores_of_whole_videos_are_compared_by_their_order(tmp_path, world, model):
    store = shutil.copytree(world[0], tmp_path / "s")
    with pytest.raises(UsageError, match="has no score labels; choose among heat"):
        compare(store, model, world[1], target="score")
    predict(store, model).videos.to_pandas()[["video_id", "score"]].to_csv(tmp_path / "a.csv", index=False)
    add_labels(store, tmp_path / "a.csv")
    loaded = load_model(model)
    upside_down = replace(
        loaded,
        name="other",
        tensors=loaded.tensors | {"weights.gist:full": -loaded.tensors["weights.gist:full"]},
    )
    result = compare(store, upside_down, loaded, target="score")
    assert (result.metric, result.gain, result.winner) == ("spearman", pytest.approx(-2), "replay")


@pytest.mark.parametrize(("clips", "metric"), [(20, "kendall"), (3, "spearman")])
def test_the_builtin_highlights_are_judged_by_order_alone(tmp_path, clips, metric):
    random = np.random.default_rng(0)
    store = write_curve_store(
        tmp_path / "s", random.normal(size=(5, clips)), random.normal(size=(5, clips, 768))
    )
    unseen = predict(store).unseen
    assert (unseen["signal_metric"], unseen["r2"], unseen["mse"]) == (metric, None, None)
    printed = invoke("predict", store, "--out", tmp_path / "scores.csv").stdout
    assert "95% interval" in printed
    assert not any(text in printed for text in ("R²", "MSE", "too few"))


def test_predict_gives_a_row_for_each_video(tmp_path, world, model):
    command = ["predict", world[0], "--model", model, "--out", tmp_path / "clips.csv", "--videos"]
    answer = json.loads(invoke(*command, tmp_path / "videos.parquet", "--json").stdout)
    clips = pd.read_csv(tmp_path / "clips.csv")
    assert [video["score"] for video in answer["videos"]] == pytest.approx(
        list(clips.groupby("video_id").score.mean())
    )
    first = answer["videos"][0]
    best = clips.query("video_id == 'v0-00'").nlargest(1, "score").iloc[0]
    assert first["top_moments"][0] == pytest.approx(dict(best[["start_s", "end_s", "score"]]))
    assert (first["clips"], first["trained_on"]) == (39, True)
    for name in ("videos.csv", "videos.csv", "videos.parquet"):
        assert "Video    v0-00: score" in invoke(*command, tmp_path / name).stdout
    videos = pd.read_csv(tmp_path / "videos.csv", dtype=str)
    assert videos.top_moments[0].startswith(f"{best.start_s:g} to {best.end_s:g}; ")
    assert {*videos.model_id, answer["model_id"]} == {load_model(model).card.id}
    assert "give each its own file" in invoke(*command, tmp_path / "clips.csv", "--force").stderr


def test_a_card_has_a_date_and_an_id_that_follows_the_model(tmp_path, world, model):
    written = json.loads((model / "model.json").read_text())
    assert (datetime.now(UTC).date() - date.fromisoformat(written["date"])).days in (0, 1)
    assert written["id"] == load_model(shutil.copytree(model, tmp_path / "copy")).card.id
    assert written["id"] != load_model(world[1]).card.id
    released = load_model(RELEASED / "model").card
    assert (released.id, released.date) == ("3f3b459b2b8c", None)
