"""A bump is a bump, whatever the export, its units and the decay that it sits on."""

import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

from clipgist import (
    UsageError,
    add_labels,
    compare,
    import_vectors,
    load_dataset,
    open_store,
    predict,
    study,
    train,
)
from clipgist.labels.heatmap import Heatmap, even_bins
from clipgist.labels.lift import lift_of, with_trends
from tests.conftest import REAL_DATA
from tests.labels import exports
from tests.stores import rows
from tools.processes import invoke
from tools.synthetic import info, write_store

SECONDS = {f"v{number:02d}": 120 + 12 * number for number in range(12)}
LABELLED, UNSEEN = list(SECONDS)[:9], list(SECONDS)[9:]
SHARES = (np.arange(100) + 0.5) / 100
DECAYS = {
    "exponential": lambda t, rate: np.exp(-rate * t),
    "straight": lambda t, rate: 1 - 0.3 * rate * t,
    "long tail": lambda t, rate: (1 + t / 0.02) ** (-0.2 * rate),
    "opening": lambda t, rate: (0.6 + 0.4 * np.exp(-t / 0.015)) * np.exp(-rate * t),
    "end screen": lambda t, rate: DECAYS["opening"](t, rate) * np.where(t > 0.93, 0.5, 1),
}


def lift(values, curve_type="retention"):
    [curve] = with_trends({"a": Heatmap("a", "", *even_bins(values, 100), curve_type=curve_type)}).values()
    return np.array(lift_of(curve).value)


@pytest.mark.parametrize("decay", DECAYS)
def test_a_bump_is_its_own_height_wherever_it_lies_and_a_plain_decay_is_level(decay):
    bumps = np.zeros(100)
    bumps[[*range(12, 18), *range(45, 55), *range(74, 78)]] = 0.15
    bumps[30:34] = -0.1
    for rate in (0.5, 1.5, 3):
        assert lift(DECAYS[decay](SHARES, rate) * (1 + bumps)) == pytest.approx(bumps, abs=0.025)
        assert not lift(DECAYS[decay](SHARES, rate)).any()


@pytest.mark.parametrize("seed", range(5))
def test_one_more_viewer_of_a_small_audience_is_no_tall_bump(seed):
    random = np.random.default_rng(seed)
    stayed = (random.exponential(0.15, (16, 1)) > SHARES).sum(axis=0)
    counts = stayed + (random.random(100) < 0.1)
    assert np.abs(lift(counts)).max() < 0.5
    assert lift((100 * counts / counts[0]).round(2)) == pytest.approx(lift(counts), abs=0.02)


def test_a_coarse_curve_of_a_large_audience_keeps_a_late_bump_whole():
    counts = 1e5 * np.exp(-2 * SHARES[::5])
    counts[15] *= 1.15
    assert lift(counts.round())[15] == pytest.approx(0.15, abs=0.01)


@settings(max_examples=40)
@given(
    st.lists(st.integers(0, 5000), min_size=1, max_size=120),
    st.floats(1e-6, 1e6),
    st.sampled_from(["retention", "rating"]),
)
def test_lift_is_finite_and_has_no_unit(counts, factor, curve_type):
    plain = lift(counts, curve_type)
    assert np.isfinite(plain).all()
    assert lift([factor * count for count in counts], curve_type) == pytest.approx(plain, abs=1e-5)


def bumps_of(name):
    """Whether each second is raised: 4 s at a time, and two fifths of the video."""
    return np.repeat(np.random.default_rng(int(name[1:])).random(SECONDS[name] // 4) < 0.4, 4)


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    """A store of features alone. One direction of them shows the bumps."""
    random = np.random.default_rng(0)
    direction = random.normal(size=16)
    videos = [
        pd.DataFrame(random.normal(size=(seconds, 16)) + np.outer(bumps_of(name), direction)).assign(
            video_id=name, time_s=range(seconds)
        )
        for name, seconds in SECONDS.items()
    ]
    store = tmp_path_factory.mktemp("s") / "store"
    import_vectors(store, pd.concat(videos), name="look", clip_seconds=2, stride_seconds=2)
    return store


def labelled(unlabelled, folder, export, *, height=0.15, scaled=False):
    """A copy of the store with curves that differ in decay, read from an export. Ratings do not decay."""
    (files := folder / "exports").mkdir(parents=True)
    for number, name in enumerate(LABELLED):
        random = np.random.default_rng(100 + number)
        times = np.arange(SECONDS[name]) + 0.5
        values = (1 + height * bumps_of(name)) * (1 + 0.01 * random.normal(size=len(times)))
        if export in exports.RETENTION:
            values *= list(DECAYS.values())[number % len(DECAYS)](
                times / SECONDS[name], random.uniform(0.5, 2.5)
            )
        factor = 10.0 ** (number - 3) / 3 if scaled else 1
        export(files, name, lambda at, t=times, v=values * factor: np.interp(at, t, v), SECONDS[name])
    store = shutil.copytree(unlabelled, folder / "store")
    summary = add_labels(store, files)
    assert (summary.errors, summary.mismatched, summary.videos) == ([], [], len(LABELLED))
    return store


def numbers(figures):
    """Every number in nested results, in order."""
    if isinstance(figures, dict | list):
        parts = figures.values() if isinstance(figures, dict) else figures
        return [number for part in parts for number in numbers(part)]
    return [figures] if isinstance(figures, int | float) else []


def every_export():
    """Each export as a parameter. Four are among the default tests."""
    quick = (exports.studio_zip, exports.wistia, exports.views_table, exports.raters_table)
    return [
        pytest.param(export, marks=[] if export in quick else [pytest.mark.long])
        for export in exports.RETENTION + exports.RATINGS
    ]


@pytest.mark.parametrize("export", every_export())
def test_planted_bumps_are_found_in_unseen_videos_and_in_any_unit(tmp_path, unlabelled, export):
    store = labelled(unlabelled, tmp_path / "plain", export)
    card = train(store, tmp_path / "model", progress=False).card
    assert (card.target, card.held_out["signal"]) == ("lift", True)
    scores = predict(store, tmp_path / "model").table.to_pandas().groupby("video_id").score
    assert min(spearmanr(scores.get_group(name), bumps_of(name)[::2])[0] for name in UNSEEN) >= 0.7

    scaled = labelled(unlabelled, tmp_path / "scaled", export, scaled=True)
    held_out = train(scaled, tmp_path / "scaled-model", progress=False).card.held_out
    assert numbers(held_out) == pytest.approx(numbers(card.held_out), abs=1e-5, nan_ok=True)


@pytest.mark.parametrize("export", every_export())
def test_no_signal_is_claimed_for_curves_without_bumps(tmp_path, unlabelled, export):
    without = labelled(unlabelled, tmp_path, export, height=0)
    assert train(without, tmp_path / "null-model", progress=False).card.held_out["signal"] is False


def test_plain_decays_are_refused_for_what_they_are(tmp_path, unlabelled):
    store = shutil.copytree(unlabelled, tmp_path / "store")
    add_labels(store, pd.DataFrame({"video_id": "v00", "second": range(120), "views": range(900, 780, -1)}))
    with pytest.raises(UsageError, match="stands out: every curve follows its own trend"):
        train(store, tmp_path / "model", progress=False)


def test_only_a_model_of_raw_retention_is_measured_against_the_decay(tmp_path, unlabelled):
    store = labelled(unlabelled, tmp_path / "retention", exports.views_table)
    replays = shutil.copytree(unlabelled, tmp_path / "replays")
    curve = pd.DataFrame({"video_id": "v11", "second": range(252), "value": bumps_of("v11") * 1.0})
    add_labels(replays, curve, curve_type="replay")
    printed = invoke("train", replays, "--out", model := tmp_path / "model").stdout
    assert "heat from look" in printed
    assert "Chose    look; there are too few videos to try position, context" in printed

    found = predict(store, model)
    assert (found.target, found.unseen["r2"], found.unseen["mse"]) == ("lift", None, None)
    labels = open_store(store).labels()["lift"]
    np.testing.assert_allclose(found.table["label"].drop_null(), labels, atol=1e-6)
    compared = compare(store, model, model)
    assert compared.target == "lift"
    assert compared.models[0]["kendall"] == found.unseen["ranking"]["kendall"] > 0.4
    command = ["predict", store, "--model", model, "--out", tmp_path / "scores.csv"]
    assert "R²" not in invoke(*command).stdout
    assert "R²" in invoke(*command, "--target", "heat").stdout
    assert predict(store, train(store, tmp_path / "raw", target="heat", progress=False)).target == "heat"


def test_a_study_is_the_same_in_any_unit_and_draws_the_trend(tmp_path, unlabelled):
    found = []
    for name, scaled in (("plain", False), ("scaled", True)):
        store = labelled(unlabelled, tmp_path / name, exports.views_table, scaled=scaled)
        found.append(dict(study(store, tmp_path / name / "out", experiments="features", progress=False)))
    assert numbers(found[1]) == pytest.approx(numbers(found[0]), abs=1e-5, nan_ok=True)
    assert found[0]["headline"]["ranking"]["spearman"] > 0.6
    assert "look predicts lift with tau" in found[0]["finding"]
    chart = (tmp_path / "plain/out/figures/targets.svg").read_text()
    assert all(name in chart for name in ("Raw curve", "Trend", "Target: lift"))


def test_youtubes_heatmaps_stay_the_target_until_another_curve_joins_them(tmp_path):
    store = write_store(tmp_path / "s", [info(name, 40, [0.2, 0.6]) for name in "ab"], signal=0)
    assert load_dataset(store).target == "heat"
    add_labels(store, pd.DataFrame({"video_id": "b", "start": [0, 20], "end": [20, 40], "value": [200, 600]}))
    data = load_dataset(store)
    assert data.target == "lift"
    assert data.y.tolist() == 2 * [-0.5, -0.5, -0.25, 0, 0.25, 0.5, 0.5]
    assert rows(store, "heatmaps", "curve_type", "value") == [("rating", [200, 600]), ("replay", [0.2, 0.6])]


def test_a_store_from_before_lift_has_it_for_its_curves(tmp_path, unlabelled):
    store = labelled(unlabelled, tmp_path, exports.stretches)
    expected = load_dataset(store)
    for table, newer in (("heatmaps", ["curve_type", "trend"]), ("labels", ["lift"])):
        part = store / table / "part-0.parquet"
        pq.write_table(pq.read_table(part).drop_columns(newer), part)
    np.testing.assert_array_equal(load_dataset(store).y, expected.y)
    assert add_labels(store).changed == 0
    np.testing.assert_array_equal(open_store(store).labels()["lift"], expected.y)


@pytest.mark.real_data
def test_real_replay_curves_in_a_table_are_not_taken_for_a_decay():
    files = sorted((REAL_DATA / "heatmaps/converted").glob("*.json"))
    values = [[one["value"] for one in pd.read_json(file, typ="series")["heatmap"]] for file in files]
    curves = {str(n): Heatmap("", "", *even_bins(curve, 100), whole=False) for n, curve in enumerate(values)}
    assert {curve.curve_type for curve in with_trends(curves).values()} == {"rating"}
