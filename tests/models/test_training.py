import json
import shutil

import numpy as np
import pandas as pd
import pytest

from clipgist import UsageError, import_vectors, load_model, open_store, predict, study, train
from tools.processes import invoke
from tools.synthetic import made_up_infos, write_store


def test_a_card_of_named_features_has_the_studys_held_out_figures(tmp_path, made_up, model):
    card = json.loads((model / "model.json").read_text())
    headline = study(made_up, tmp_path, experiments=[], progress=False)["headline"]
    for name in ("r2", "mse", "spearman", "intervals", "ranking"):
        assert card["held_out"][name] == headline[name]
    assert (card["warnings"], card["trained_on"]["clips"]) == ([], 312)
    assert str(made_up) not in json.dumps(card)


@pytest.mark.parametrize(
    ("videos", "signal", "warning"),
    [(8, 0, "did not beat its baseline"), (4, 1, "untested"), (1, 1, "untested")],
)
def test_a_model_that_has_shown_nothing_says_so(tmp_path, videos, signal, warning):
    store = write_store(tmp_path / "s", made_up_infos(videos, 200), signal=signal)
    result = invoke("train", store, "--out", tmp_path / "m")
    assert result.exit_code == 0
    assert warning in result.stdout
    assert (load_model(tmp_path / "m").card.held_out is None) == (videos < 5)


@pytest.mark.parametrize("target", ["heat", "weighted"])
def test_predict_keeps_unseen_videos_apart(tmp_path, made_up, target):
    model = train(made_up, tmp_path / "m", target=target, progress=False)
    # With the same seed, the first video is the same footage. The last only has a known name and length.
    known = made_up_infos(8, 200)
    other = write_store(
        tmp_path / "s", [known[0] | {"id": "renamed"}, *made_up_infos(2, 100, seed=5), known[1]], signal=1
    )
    found = predict(other, model, tmp_path / "p.parquet")
    assert (found.unseen["videos"], found.seen["videos"]) == (3, 1)
    table = pd.read_parquet(tmp_path / "p.parquet").query("not trained_on")
    assert found.unseen["mse"] == pytest.approx(((table.score - table.label) ** 2).mean())
    assert found.unseen["ranking"]["spearman"] > 0.6
    result = invoke("predict", made_up, "--model", tmp_path / "m", "--out", tmp_path / "p.csv")
    assert "flatters" in result.stdout
    assert "Unseen" not in result.stdout
    on_training_store = pd.read_csv(tmp_path / "p.csv")
    assert on_training_store.score.mean() == pytest.approx(on_training_store.label.mean(), abs=1e-6)


def test_a_model_of_imported_vectors_predicts_and_cannot_score(tmp_path, walk):
    store = write_store(tmp_path / "s", made_up_infos(5, 100), signal=0)
    labels = open_store(store).labels().to_pydict()
    np.savez(
        tmp_path / "v.npz", clip_id=labels["clip_id"][1:], features=np.array(labels["heat"][1:])[:, None]
    )
    import_vectors(store, tmp_path / "v.npz", name="oracle")
    model = train(store, tmp_path / "m", features="gist,oracle", progress=False)
    assert model.card.held_out["r2"] > 0.95
    assert predict(store, model).unscored == 1
    with pytest.raises(UsageError, match="needs the imported vectors 'oracle'"):
        model.score(walk)


def test_training_replaces_a_model_and_nothing_else(tmp_path, made_up, model):
    shutil.copytree(model, tmp_path / "m")
    assert train(made_up, tmp_path / "m", features="gist:1", progress=False).card.pathways == ["gist:1"]
    assert len(list((tmp_path / "m").iterdir())) == 2
    with pytest.raises(UsageError, match="holds other files"):
        train(made_up, tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "has format version 2"),
        ({"kind": "oracle"}, "kind"),
        ({"weights": "../other.safetensors"}, "not the name of a weights file"),
        ({"pathways": ["gist:3"]}, "do not fit"),
        (None, "checksum"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, model, change, message):
    shutil.copytree(model, folder := tmp_path / "m")
    card = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(card | (change or {})))
    if not change:
        (folder / card["weights"]).write_bytes((model / card["weights"]).read_bytes()[:-1] + b"x")
    with pytest.raises(UsageError, match=message):
        load_model(folder)
