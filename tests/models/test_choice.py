"""`train` chooses its inputs without the held-out videos, and starts from the built-in model."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from clipgist import add_labels, compare, import_vectors, load_dataset, load_model, predict, study, train
from clipgist.models import builtin, stacked_fitting
from clipgist.models.kinds.base import EncodedClip
from clipgist.models.scores import ScoreOptions
from tests.conftest import REAL_DATA
from tools.processes import invoke
from tools.synthetic import drift, write_curve_store

VIDEOS, CLIPS, SIZE = 12, 40, 8


def planted(cause, seed=0):
    """Gives curves with one cause, and vectors."""
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(VIDEOS, CLIPS, SIZE))
    curves = 0.3 * random.normal(size=(VIDEOS, CLIPS))
    if cause == "look":
        curves += vectors[..., 0]
    if cause == "place":
        curves += np.cos(np.linspace(0, 5, CLIPS))
    if cause == "change":
        vectors = np.cumsum(vectors, axis=1)
        curves[:, 1:-1] -= np.diff(vectors[..., 0], 2)
    if cause == "oddness":
        vectors *= random.uniform(0.2, 2, (VIDEOS, CLIPS, 1))
        curves += np.linalg.norm(vectors, axis=2)
        vectors += 5 * random.normal(size=(VIDEOS, 1, SIZE))
    return curves, vectors


@pytest.mark.parametrize(
    ("cause", "chosen"),
    [
        ("look", ["embed"]),
        ("place", ["position"]),
        ("change", ["embed", "context"]),
        ("oddness", ["embed", "context"]),
    ],
)
def test_it_chooses_the_inputs_that_cause_the_curves_and_says_so(tmp_path, cause, chosen):
    store = write_curve_store(tmp_path / "s", *planted(cause))
    printed = invoke("train", store, "--out", tmp_path / "m").stdout
    card = load_model(tmp_path / "m").card
    assert card.pathways == card.trained_on.choice["chosen"] == chosen
    assert f"Chose    {', '.join(chosen)}, by validation" in printed
    assert "Position tau" in printed
    assert card.held_out["ranking"]["kendall"] > 0.45
    assert ["position in the video alone" in text for text in card.warnings] == [True] * (cause == "place")
    unseen = write_curve_store(tmp_path / "new", *planted(cause, 1), "new")
    assert predict(unseen, tmp_path / "m").unseen["ranking"]["kendall"] > 0.45


def test_it_chooses_among_the_stores_features_but_not_one_that_many_clips_lack(tmp_path):
    curves, vectors = planted("look")
    store = write_curve_store(tmp_path / "s", curves, planted("look", 1)[1])
    clip_ids = load_dataset(store).clip_id
    import_vectors(store, curves.reshape(-1, 1)[:300], name="sparse", clip_ids=clip_ids[:300])
    # This name was free before it was an input's.
    import_vectors(store, vectors.reshape(-1, SIZE), name="context")
    model = train(store, tmp_path / "m", progress=False)
    assert model.card.trained_on.choice["offered"] == ["embed", "context", "position"]
    assert (model.card.pathways, model.card.derived) == (["context"], None)
    assert predict(store, model).seen["ranking"]["kendall"] > 0.7


def test_a_held_out_videos_labels_reach_neither_the_choice_nor_its_scores(tmp_path, monkeypatch):
    curves, vectors = planted("change")
    evaluate, scores = stacked_fitting._evaluate, []
    monkeypatch.setattr(
        stacked_fitting, "_evaluate", lambda *given: scores.append(given[2]) or evaluate(*given)
    )
    splits = pd.DataFrame({"video_id": ["v00", "v01"], "split": ["test", "train"]})
    weights = []
    for name in ("a", "b"):
        store = write_curve_store(tmp_path / name, curves, vectors)
        train(store, tmp_path / "m", progress=False)
        add_labels(store, splits)
        weights.append(train(store, tmp_path / "m", progress=False).tensors)
        curves[0] = np.linspace(0, 1, CLIPS)
    np.testing.assert_allclose(scores[0][:CLIPS], scores[2][:CLIPS], atol=1e-6)
    assert np.abs(scores[0] - scores[2]).max() > 1e-3
    np.testing.assert_equal(*weights)


@pytest.mark.parametrize(("videos", "clips"), [(1, 6), (1, 40), (2, 40), (3, 2), (6, 2)])
@pytest.mark.parametrize("features", ["", "context,position"])
def test_it_learns_from_very_few_videos_or_clips(tmp_path, videos, clips, features):
    curves, vectors = planted("look")
    store = write_curve_store(tmp_path / "s", curves[:videos, :clips], vectors[:videos, :clips])
    model = train(store, tmp_path / "m", features=features or (), progress=False)
    scores = predict(store, model).to_pandas()
    assert scores.score.corr(scores.label) > 0.3


@pytest.mark.long
def test_the_study_and_load_dataset_take_them_too(tmp_path):
    curves, vectors = planted("oddness")
    store = write_curve_store(tmp_path / "s", curves, vectors)
    data = load_dataset(store, features="position,context")
    from_video = (vectors - vectors.mean(axis=1, keepdims=True)).reshape(-1, SIZE)
    np.testing.assert_allclose(data.X[:, data.features["context"]][:, SIZE : 2 * SIZE], from_video, atol=1e-4)
    results = study(store, tmp_path / "out", features="embed,position,context", experiments="features")
    adds = {row["pathway"]: row["adds"] for row in results["added"]["rows"]}
    assert adds == {"embed": False, "position": False, "context": True}


@pytest.mark.real_data
def test_on_real_curves_over_featureless_footage_it_ranks_as_well_as_position_alone(tmp_path):
    infos = [json.loads(path.read_text()) for path in sorted((REAL_DATA / "heatmaps/converted").iterdir())]
    curves = np.array([[one["value"] for one in info["heatmap"]] for info in infos])
    ranks = stats.rankdata(curves, axis=1)
    by_position = np.mean([stats.kendalltau(one, ranks.sum(axis=0) - one).statistic for one in ranks])
    random = np.random.default_rng(0)
    store = write_curve_store(tmp_path / "s", curves, [drift(random, 100, SIZE, 2) for _ in curves])
    card = train(store, tmp_path / "m", progress=False).card
    assert card.pathways == ["position"]
    assert card.held_out["ranking"]["kendall"] > by_position - 0.01 > 0.37


def audience(folder, count, seed, agreement=1):
    """A store whose viewers like what the built-in model does, and one thing that it knows nothing of."""
    scorer = load_model("builtin:highlights").scorer
    prompts = np.concatenate([scorer.tensors[name] for name in sorted(scorer.tensors)])
    looks = np.random.default_rng(0).normal(size=(20, len(prompts))) @ prompts
    random = np.random.default_rng(seed)
    hidden = [drift(random, CLIPS, len(looks), 1) for _ in range(count)]
    vectors = [one @ (looks - looks.mean(axis=0)) + 50 * prompts.mean(axis=0) for one in hidden]
    curves = [
        agreement * stats.zscore(scorer.score_frames(rows)) + own[:, 0] + random.normal(size=CLIPS)
        for rows, own in zip(vectors, hidden, strict=True)
    ]
    return write_curve_store(folder / f"s{seed}", curves, vectors, f"s{seed}-"), vectors


def test_it_starts_from_the_built_in_model_passes_it_and_keeps_a_copy(tmp_path, monkeypatch):
    unseen, vectors = audience(tmp_path, 10, 1)
    gains = []
    for count in (5, 15):
        model = train(audience(tmp_path, count, count)[0], tmp_path / "m", progress=False)
        result = compare(unseen, model, "builtin:highlights")
        gains.append(result.gain)
    assert 0 < gains[0] < gains[1]
    assert result.winner == "m"
    assert model.card.derived.start.id == load_model("builtin:highlights").card.id
    assert model.card.held_out["against_builtin"]["ranking"]["kendall_gain"] > 0

    before = predict(unseen, model).table["score"].to_numpy()
    monkeypatch.setattr(builtin, "load", None)
    clips = [
        EncodedClip(2 * n, 2 * n + 2, {"embed": row}, {"embed": [{"features": row}]})
        for n, row in enumerate(vectors[0].astype("f4"))
    ]
    scores = load_model(tmp_path / "m").scorer.score_video(clips, ScoreOptions()).values
    np.testing.assert_allclose(scores, before[:CLIPS], atol=1e-5)


@pytest.mark.long
def test_the_start_does_not_hold_back_a_model_whose_viewers_disagree_with_it(tmp_path):
    store, _ = audience(tmp_path, 10, 1, agreement=-1)
    held_out = train(store, tmp_path / "m", progress=False).card.held_out
    plain = study(store, tmp_path / "out", experiments=[], progress=False)["headline"]
    assert held_out["ranking"]["kendall"] > plain["ranking"]["kendall"] - 0.05
    assert plain["baselines"]["builtin"] == held_out["baselines"]["builtin"]
    assert "of the built-in model" in (tmp_path / "out/report.html").read_text()


def test_the_formula_that_trained_models_share_with_the_built_in_one_stays_as_it_is():
    """A trained model holds the prompts, and not this. To change it, give the old one a name and keep it."""
    random = np.random.default_rng(0)
    prompts = {name: random.normal(size=(2, 4)) for name in ("eventful", "dull", "footage", "filler")}
    vector = random.normal(size=4)
    eventful, dull, footage, filler = (
        matrix @ vector / np.linalg.norm(vector) for matrix in prompts.values()
    )
    expected = (
        1 / (1 + np.exp(dull.mean() - eventful.mean())) / (1 + np.exp(filler.max() - footage.max() - 1))
    )
    assert builtin.highlights.score_frames(vector[None], prompts) == pytest.approx([expected], abs=1e-6)
