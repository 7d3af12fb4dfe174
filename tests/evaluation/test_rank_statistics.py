import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from clipgist.evaluation.rank_statistics import kendall, rankdata, spearman

VALUES = st.one_of(st.integers(-3, 3), st.floats(-1e6, 1e6))


def assert_as_scipy(x, y):
    with warnings.catch_warnings(action="ignore"):
        expected = [stats.kendalltau(x, y).statistic, stats.spearmanr(x, y).statistic]
    assert [kendall(x, y), spearman(x, y)] == pytest.approx(expected, abs=1e-12, nan_ok=True)
    for ties in ("average", "min", "max"):
        np.testing.assert_array_equal(rankdata(x, ties), stats.rankdata(x, ties))


@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=40))
def test_they_agree_with_scipy(pairs):
    assert_as_scipy(*np.array(pairs, float).T)


def test_they_agree_with_scipy_on_a_long_video_and_on_nan():
    x, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    assert_as_scipy(x.round(2), (x + noise).astype(np.float32))
    assert_as_scipy(np.array([1, np.nan, 3]), np.arange(3.0))


def test_predict_measures_a_model_without_scipys_slow_imports(made_up, model):
    script = f"""
import sys, clipgist
assert clipgist.predict({str(made_up)!r}, {str(model)!r}).seen["ranking"]["intervals"]["kendall"]
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy.stats", "scipy.optimize", "sklearn", "torch", "matplotlib"} & set(loaded)
