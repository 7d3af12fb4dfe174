"""One rule decides `signal`, whatever the model and however the videos were held out."""

from dataclasses import replace

import numpy as np
import pytest

from clipgist import add_labels, open_store, predict, study, train
from clipgist.evaluation.corpus import labelled_corpus
from clipgist.evaluation.folds import all_held_out
from clipgist.evaluation.metrics import has_signal
from clipgist.evaluation.splits import apply_split, split_videos
from clipgist.models.ablations import plan_grid, table_rows
from clipgist.models.evaluator import Evaluator
from clipgist.models.fitted import model_warnings
from clipgist.store.curves import Curves
from tools.processes import invoke
from tools.synthetic import made_up_infos, write_store

TARGETS = [("heat", "kendall"), ("weighted", "kendall"), ("score", "spearman")]


def labelled_store(path, *, signal, with_splits):
    """It has 20 videos, each with a curve and a score. With splits, the last 8 are the test split."""
    write_store(path / "s", infos := made_up_infos(20, 100), signal=signal)
    scores = np.random.default_rng(0).uniform(size=20)
    splits = ["train"] * 10 + ["val"] * 2 + ["test"] * 8 if with_splits else ["train"] * 20
    rows = [f"{info['id']},{score},{split}" for info, score, split in zip(infos, scores, splits, strict=True)]
    (path / "scores.csv").write_text("\n".join(["video_id,score,split", *rows]))
    add_labels(path / "s", path / "scores.csv")
    return path / "s"


@pytest.fixture(scope="module")
def curves(tmp_path_factory):
    return Curves(open_store(labelled_store(tmp_path_factory.mktemp("s"), signal=0, with_splits=False)))


def evaluators(curves, target, preset=None):
    """Hold out the same eight videos by a split, by folds, and as `predict` does."""
    corpus = labelled_corpus(curves, target)
    official = {video.video_id: "test" for video in corpus.videos[12:]}
    corpus, _ = apply_split(corpus, split_videos(corpus, official, seed=0))
    by_split = Evaluator(corpus, target, 0, labels=corpus[target], preset=preset)
    columns = {name: column for name, column in by_split.held_out.clips.items() if name != "role"}
    videos = replace(corpus, clips=columns)
    by_folds = Evaluator(videos, target, 0, labels=videos[target], preset=preset)
    return (
        by_split,
        by_folds,
        Evaluator(videos, target, 0, folds=all_held_out(len(videos)), labels=videos[target]),
    )


@pytest.mark.parametrize(("target", "metric"), TARGETS)
@pytest.mark.parametrize(("noise", "signal"), [(0.05, True), (1000, False)])
def test_the_same_predictions_get_the_same_answer_however_they_were_held_out(
    curves, target, metric, noise, signal
):
    by_split, *others = evaluators(curves, target)
    truth = by_split.truth
    predicted = truth + np.random.default_rng(1).normal(0, noise * truth.std(), len(truth))
    expected = by_split.evaluate(predicted)
    assert (expected["signal_metric"], expected["signal"], expected["videos"]) == (metric, signal, 8)
    for evaluator in others:
        result = evaluator.evaluate(predicted)
        for key in ("signal", "signal_metric", "r2", "mse", "spearman", "intervals", "groups"):
            np.testing.assert_equal(result[key], expected[key], err_msg=key)
        # Only their intervals differ, which are wider for cross-validation.
        np.testing.assert_equal(*(one["ranking"] | {"intervals": None} for one in (result, expected)))
    by_folds, untrained = (evaluator.baselines.keys() for evaluator in others)
    assert by_folds == by_split.baselines.keys() == ({"mean"} if target == "score" else {"mean", "position"})
    assert not untrained


@pytest.mark.parametrize(
    ("target", "preset", "metric"),
    [
        *((target, None, metric) for target, metric in TARGETS),
        ("heat", "paper", "r2"),
        ("score", "paper", "spearman"),
    ],
)
def test_good_ranks_with_a_negative_r2_are_a_signal_except_by_the_papers_metric(
    curves, target, preset, metric
):
    for evaluator in evaluators(curves, target, preset)[:2]:
        result = evaluator.evaluate(evaluator.truth + 3 * evaluator.truth.std())
        assert (result["r2"], result["spearman"]) == pytest.approx((-8, 1))
        assert (result["signal_metric"], result["signal"]) == (metric, metric != "r2")
        warnings = [text for text in model_warnings(evaluator.held_out, result) if "baseline" in text]
        assert [text[-29:] for text in warnings] == (
            [] if metric != "r2" else ["guessing the mean (R² -8.00)."]
        )


@pytest.mark.parametrize(
    ("target", "quoted"), [("heat", "tau 1.00 against 1.00"), ("score", "Spearman 1.00")]
)
def test_the_comparison_with_ridge_quotes_the_targets_metric(curves, target, quoted):
    evaluator = evaluators(curves, target)[0]
    result = evaluator.evaluate(evaluator.truth + 0.1 * evaluator.truth.std(), {"ridge": evaluator.truth})
    assert f"no better than a ridge model ({quoted}" in model_warnings(evaluator.held_out, result)[-1]


def test_a_lead_over_position_that_may_be_chance_is_not_called_no_better(curves):
    evaluator = evaluators(curves, "heat")[0]
    position = np.where(evaluator.held_out.groups == 0, -evaluator.truth, evaluator.truth)
    result = evaluator.evaluate(evaluator.truth, {"position": position})
    assert "was not clearly better than position" in model_warnings(evaluator.held_out, result)[-1]


def test_a_tau_that_only_just_clears_zero_is_no_signal():
    def signal(low):
        return has_signal("kendall", {"ranking": {"intervals": {"kendall": [low, low + 0.12]}}})

    assert (signal(-0.01), signal(0.01), signal(0.03)) == (False, False, True)


def test_videos_too_short_to_rank_are_judged_by_r2(curves):
    corpus = labelled_corpus(curves)
    assert Evaluator(corpus.where(corpus["start_s"] < 15), "heat", 0).metric == "r2"
    assert Evaluator(corpus.where(corpus["start_s"] < 20), "heat", 0).metric == "kendall"


def test_constant_scores_have_no_spearman_to_quote(curves):
    evaluator = evaluators(curves, "score")[0]
    result = evaluator.evaluate(np.zeros(len(evaluator.truth)))
    assert model_warnings(evaluator.held_out, result)[-1].endswith("(Spearman undefined).")


@pytest.mark.parametrize("with_splits", [False, True])
@pytest.mark.parametrize(
    ("target", "metric", "name"), [("heat", "kendall", "tau"), ("score", "spearman", "Spearman")]
)
def test_every_command_names_and_quotes_the_targets_metric(tmp_path, with_splits, target, metric, name):
    store = labelled_store(tmp_path, signal=0, with_splits=with_splits)
    printed = invoke("train", store, "--out", tmp_path / "m", "--target", target).stdout
    model = train(store, tmp_path / "m", target=target, progress=False)
    held_out = model.card.held_out
    assert (held_out["signal_metric"], held_out["signal"]) == (metric, False)
    assert ("split" in held_out) == with_splits
    figures = held_out["ranking"] if metric == "kendall" else held_out
    assert f"Held out {name} {figures[metric]:.3f} (95% interval" in printed
    assert f"guessing the mean ({name} {figures[metric]:.2f})." in printed
    assert f"R² {held_out['r2']:.3f}" in printed
    assert predict(store, model).seen["signal_metric"] == metric
    given = {"store": store, "out": "/o", "target": target}
    [cell] = plan_grid(open_store(store), given, {"alpha": [1]}, cross=False, seeds=1, note=print)
    [row] = table_rows([cell], {cell.runs[0].out: model.card})
    assert (row["signal_metric"], row[f"{metric}_low"]) == (metric, figures["intervals"][metric][0])
    if target == "heat":
        headline = study(store, tmp_path / "study", experiments=[], progress=False)["headline"]
        held_out = train(store, tmp_path / "m", features="gist", progress=False).card.held_out
        assert {key: headline[key] for key in held_out} == held_out
