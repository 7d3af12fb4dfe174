import pytest

from clipgist.analysis.summary import summary_sentence


def summary(low, high, *, shuffled=(-0.1, 0.1), gain=(-0.1, 0.1)):
    def metrics(low, high):
        return {"r2": (low + high) / 2, "intervals": {"r2": [low, high]}}

    headline = metrics(low, high) | {
        "statement": None,
        "videos": 8,
        "features": "gist",
        "signal_metric": "r2",
        "signal": low > 0,
        "beats_position": gain[0] > 0,
        "against_position": {"interval": gain},
        "baselines": {"position": {"r2": 0.3}},
        "shuffled": metrics(*shuffled),
    }
    return summary_sentence(headline, invented=False)


def test_an_interval_that_includes_zero_is_not_called_no_signal():
    assert summary(-0.1, 0.5) == (
        "On 8 held-out videos, gist is not shown to predict replays: "
        "it has R² 0.20 (95% interval -0.10 to 0.50), and that includes zero."
    )


def test_a_ranking_is_given_beside_position_and_the_built_in_model():
    def ranked(tau, interval=None):
        return {"ranking": {"kendall": tau, "precision15": 0.4, "intervals": {"kendall": interval}}}

    headline = ranked(0.3, [0.2, 0.4]) | {
        "statement": None,
        "videos": 8,
        "features": "embed",
        "r2": -0.5,
        "signal_metric": "kendall",
        "signal": True,
        "against_position": {"interval": [-0.2, -0.1], "ranking": {"interval": [0.1, 0.3]}},
        "baselines": {"position": ranked(0.1), "builtin": ranked(0.2)},
    }
    assert summary_sentence(headline, invented=False) == (
        "On 8 held-out videos, embed predicts replays with tau 0.30 (95% interval 0.20 to 0.40) within "
        "videos, better than position in the video alone (0.10). It finds 40% of the top 15%, and R² is "
        "-0.50. The built-in model has tau 0.20."
    )


def test_shuffled_folds_are_named_only_where_they_clearly_score_higher_and_above_zero():
    assert summary(-0.6, -0.2, shuffled=(-0.1, -0.04)) == (
        "On 8 held-out videos, gist predicts replays less well than their own mean does, "
        "with R² -0.40 (95% interval -0.60 to -0.20)."
    )
    assert "Shuffled" not in summary(-0.1, 0.3, shuffled=(0.2, 0.6))
    assert summary(-0.1, 0.3, shuffled=(0.7, 0.9)).endswith("give 0.80.")


@pytest.mark.parametrize(
    ("gain", "words"),
    [((0.1, 0.2), "), better than"), ((-0.1, 0.2), "not clearly better than"), ((-0.2, -0.1), "worse than")],
)
def test_position_is_compared_by_the_interval_of_the_gain(gain, words):
    assert f"{words} position in the video alone (0.30)." in summary(0.1, 0.3, gain=gain)
