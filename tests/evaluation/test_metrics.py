import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from clipgist.evaluation import folds, metrics, ranking
from clipgist.evaluation.corpus import Corpus, LabelledVideo
from clipgist.labels.heatmap import Heatmap

seeds = st.integers(0, 10_000)


def one_video(seconds, values):
    edges, starts = np.linspace(0, seconds, len(values) + 1), np.arange(0, seconds - 9.5, 5)
    heatmap = Heatmap("a", "", tuple(edges[:-1]), tuple(edges[1:]), tuple(values))
    clips = {"start_s": starts, "end_s": starts + 10, "centre_s": starts + 5, "heat": heatmap.at(starts + 5)}
    names = np.full(len(starts), "a", object)
    return Corpus(clips | {"video_id": names, "clip_id": names}, {"a": LabelledVideo("a", heatmap, seconds)})


@given(seeds)
def test_figures_match_scikit_learn_and_scipy(seed):
    random = np.random.default_rng(seed)
    truth, groups = random.normal(5, 1, 60).round(1), np.arange(60) // 20
    predicted = (truth + random.normal(size=60)).round()
    found = metrics.regression(truth, predicted, groups, 0)
    assert found["r2"] == pytest.approx(reference.r2_score(truth, predicted))
    assert found["mse"] == pytest.approx(reference.mean_squared_error(truth, predicted))
    assert found["spearman"] == pytest.approx(stats.spearmanr(truth, predicted).statistic)
    assert found["intervals"]["r2"] is None
    expected = reference.average_precision_score(ranking.top_share(truth, 0.15), predicted)
    assert ranking.average_precision(truth, predicted, 0.15) == pytest.approx(expected)


def test_intervals_resample_videos_and_not_clips():
    random, groups = np.random.default_rng(0), np.arange(3000) // 100
    truth = random.normal(size=3000)
    predicted = truth + random.normal(size=30)[groups]
    errors = ((truth - predicted) ** 2).reshape(30, 100).mean(axis=1)
    expected = stats.bootstrap([errors], np.mean, method="percentile", rng=random).confidence_interval
    assert metrics.regression(truth, predicted, groups, 0)["intervals"]["mse"] == pytest.approx(
        expected, rel=0.06
    )


def test_the_paired_test_needs_videos_enough():
    assert metrics.signed_rank(np.arange(1.0, 6))["p"] is None
    assert metrics.signed_rank(np.arange(1.0, 7))["p"] == pytest.approx(2 / 2**6)
    assert metrics.signed_rank(np.zeros(9))["p"] == 1
    assert metrics.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_ranking_is_one_when_right_and_chance_when_flat():
    clips = one_video(1000, np.linspace(0, 1, 100))
    assert list(ranking.rank_video(clips, clips["heat"]).values()) == pytest.approx([1] * 7)
    flat = ranking.rank_video(clips, np.zeros(len(clips)))
    assert list(flat.values()) == pytest.approx([0, 0, 0.5, 0.15, 0.15, 0.3, 0.5])
    backwards = ranking.rank_video(clips, -clips["heat"])
    assert (backwards["kendall"], backwards["precision50"]) == (pytest.approx(-1), 0)


def test_time_never_breaks_a_tie():
    assert ranking.top_share(np.array([0, 0, 0, 0, 0, 2, 1, 0.0]), 0.5).tolist() == [0] * 5 + [1, 1, 0]
    assert ranking.top_share(np.array([0, 1, 1, 1, 0, 0, 0, 0.0]), 0.1).tolist() == [0, 1, 1, 1] + [0] * 4


@given(st.lists(st.integers(1, 9), min_size=1, max_size=30), seeds)
def test_a_video_is_never_on_both_sides(sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    split = folds.by_video(groups, seed)
    assert len(split) == min(len(sizes), 5)
    for fold in range(len(split)):
        assert split.test(fold).any()
        assert not set(groups[split.test(fold)]) & set(groups[split.train(fold)])


@given(st.integers(200, 9000), st.sampled_from([3, 5]))
def test_blocks_keep_two_bins_and_every_shared_frame_away(seconds, count):
    clips = one_video(seconds, np.zeros(100))
    split = folds.blocks(clips, count)
    for fold in range(count):
        tested, learnt = (clips["start_s"][rows] for rows in (split.test(fold), split.train(fold)))
        assert np.ptp(tested) == 5 * (len(tested) - 1)
        gap = np.abs(learnt[:, None] - tested[[0, -1]]).min() - 10
        assert seconds / 50 - 1e-6 <= gap <= seconds / 50 + 5 + 1e-6
