"""The training loop, on made-up grids."""

import json
import shutil
import tracemalloc

import numpy as np
import pytest
import torch

from clipgist import ClipgistError, UsageError, add_labels, load_model, open_store, predict, train
from clipgist.models.neural import checkpoint, loop
from clipgist.models.neural.dataset import Batch
from clipgist.store.grids import stored_grids
from tools.processes import family, invoke, kill, start, wait_for
from tools.synthetic import write_grid_store

SCORES = np.random.default_rng(1).uniform(size=100)
SMALL = {"kind": "attention", "segments": 2, "width": 16, "heads": 2, "learning_rate": 0.001}
QUICK = SMALL | {"tokens": "pooled", "epochs": 3, "dropout": 0.2}


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    path = tmp_path_factory.mktemp("grids") / "store"
    return path, write_grid_store(path, SCORES)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    write_grid_store(path := tmp_path_factory.mktemp("few") / "store", SCORES[:20], frames=4)
    return path


def weights(folder):
    return json.loads((folder / "model.json").read_text())["weights"]


def test_it_finds_the_thing_that_sets_the_score_and_looks_at_it(tmp_path, places):
    store, where = places
    model = train(store, tmp_path / "m", epochs=20, progress=False, **SMALL)
    held, unseen = (
        model.card.held_out,
        sorted(set(range(100)) - {int(v.video_id[1:]) for v in model.card.seen}),
    )
    assert (held["videos"], len(unseen)) == (20, 20)
    assert held["spearman"] > 0.8
    assert held["intervals"]["mse"][0] < held["mse"] < held["intervals"]["mse"][1]
    assert held["baselines"]["ridge"]["videos"] == 20
    assert predict(store, model).unseen["mse"] == pytest.approx(held["mse"], rel=1e-4)
    shares = []
    for clip_id, grids in stored_grids(open_store(store), "frames", [f"v{n:03d}@0.000" for n in unseen]):
        row = Batch(grids[None]).through(model.scorer.network).cls_attention[0, 1:].view(2, 49)
        shares.append(row[where[int(clip_id[1:4])]].item())
    assert np.mean(shares) > 3 / 98
    assert sorted(path.name for path in (tmp_path / "m").iterdir()) == ["model.json", weights(tmp_path / "m")]


def test_with_shuffled_labels_it_stops_early_keeps_its_best_epoch_and_says_that_it_learnt_nothing(
    tmp_path, places
):
    store = shutil.copytree(places[0], tmp_path / "s")
    rows = [
        f"v{n:03d},{s},{'train' if n < 50 else 'val' if n < 60 else 'test'}"
        for n, s in enumerate(SCORES[::-1])
    ]
    (tmp_path / "a.csv").write_text("\n".join(["file,score,split", *rows]))
    add_labels(store, tmp_path / "a.csv")
    model = train(store, tmp_path / "m", epochs=50, patience=2, progress=False, **SMALL)
    assert abs(model.card.held_out["spearman"]) < 0.3
    assert "no better than guessing the mean" in model.card.warnings[0]
    learning = model.card.trained_on.learning
    errors = [epoch["mse"] for epoch in learning["epochs"]]
    assert len(errors) - 2 == learning["best_epoch"] == np.argmin(errors) + 1
    stopping = predict(store, model).table.to_pandas()[50:60]
    assert ((stopping.score - stopping.label) ** 2).mean() == pytest.approx(min(errors), rel=1e-4)


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_stopped_run_resumes_to_the_very_same_weights(tmp_path, few, monkeypatch, capsys, precision):
    settings, state = QUICK | {"batch_size": 4, "precision": precision}, torch.get_rng_state()
    train(few, tmp_path / "whole", **settings)
    assert torch.equal(state, torch.get_rng_state())
    monkeypatch.setattr(checkpoint.Checkpoint, "is_due", lambda *_, **__: True)
    step = loop.Trainer._step

    def stop_midway(self, number, *rest):
        if number == 6:
            raise KeyboardInterrupt
        return step(self, number, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainer, "_step", stop_midway)
        for seed in (0, 1):
            with pytest.raises(KeyboardInterrupt):
                train(few, tmp_path / "m", seed=seed, **settings)
    assert "Resuming" not in capsys.readouterr().err
    shutil.copytree(tmp_path / "m", tmp_path / "other")
    resumed = train(few, tmp_path / "m", **settings)
    assert "Resuming after epoch 1 and 2 steps" in capsys.readouterr().err
    assert resumed.card.id == load_model(tmp_path / "whole").card.id
    train(few, tmp_path / "other", seed=1, **settings)
    assert weights(tmp_path / "whole") == weights(tmp_path / "m") != weights(tmp_path / "other")
    assert not list((tmp_path / "m").glob("checkpoint*"))


@pytest.mark.long
def test_the_command_resumes_after_a_kill(tmp_path, few):
    options = ["--kind", "attention", "--segments", 2, "--epochs", 60, "--patience", 60, "--dropout", 0.1]
    with start("train", few, "--out", tmp_path / "m", *options) as process:
        wait_for(lambda: list((tmp_path / "m").glob("checkpoint*")))
        kill(family(process))
    assert not (tmp_path / "m/model.json").exists()
    assert "Resuming" in invoke("train", few, "--out", tmp_path / "m", *options).stderr
    invoke("train", few, "--out", tmp_path / "whole", *options)
    assert weights(tmp_path / "m") == weights(tmp_path / "whole")


def test_each_option_changes_the_model_and_a_cache_is_filled_once(tmp_path, few):
    changes = [
        {},
        {"sampling": "middle"},
        {"time_embedding": "fourier"},
        {"output": "sigmoid"},
        {"tokens": "patch"},
    ]
    changes += [
        {"tokens": "patch", "space_embedding": "learned"},
        {"precision": "float32" if torch.cuda.is_available() else "bfloat16"},
        {"schedule": "constant"},
    ]
    errors, stamps = set(), set()
    for change in changes:
        model = train(few, tmp_path / "m", cache=tmp_path / "cache", progress=False, **QUICK | change)
        errors.add(model.card.held_out["mse"])
        stamps |= {(path, path.stat().st_mtime_ns) for path in (tmp_path / "cache/grids").iterdir()}
    assert (len(errors), len(stamps)) == (len(changes), 20)


def test_memory_holds_a_part_and_a_batch_and_not_the_store(tmp_path, places):
    tracemalloc.start()
    train(places[0], tmp_path / "m", progress=False, **QUICK | {"epochs": 1, "batch_size": 4})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 100 * 2 * 49 * 2048 * 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"kind": "ridge", "epochs": 3},
            "--epochs does nothing for a ridge model; it is for --kind attention or",
        ),
        ({"kind": "attention", "selection": "single"}, "it is for --kind vivit"),
        ({"kind": "attention"}, "--segments 5 is more than the 4 frames a clip"),
        ({"kind": "attention", "heads": 3}, "--width 128 must be a multiple of --heads 3"),
        (SMALL | {"captions": "input"}, "no labelled video has one"),
        ({"kind": "vivit", "moment_threshold": 1}, "--moment-threshold: Input should be less than 1"),
        ({"kind": "vivit", "alpha": 0.85}, "--alpha does nothing for a vivit model; it is for --kind ridge$"),
        ({"kind": "vivit", "windows": 2}, "'windows' is not a setting"),
        ({"moment_threshold": 0.5}, "--moment-threshold does nothing for a ridge model"),
        ({"kind": "attention", "snippets": 2}, "--snippets does nothing"),
        ({"kind": "vivit", "pretrained": "x", "blocks": 2}, "--blocks cannot be set with --pretrained"),
        ({"kind": "vivit"}, "v000.mp4 is gone since it was extracted"),
    ],
)
def test_what_cannot_work_is_refused_by_name(tmp_path, few, settings, message):
    with pytest.raises(UsageError, match=message):
        train(few, tmp_path / "m", **settings)


def test_labels_that_a_sigmoid_cannot_give_and_a_store_without_frames_are_refused(tmp_path, made_up):
    with pytest.raises(UsageError, match="has no frames"):
        train(made_up, tmp_path / "m", kind="attention")
    write_grid_store(tmp_path / "s", range(5))
    with pytest.raises(UsageError, match="score runs from 0 to 4; use --output linear"):
        train(tmp_path / "s", tmp_path / "m", kind="attention", preset="paper", segments=2)


def test_a_full_disk_is_found_before_the_work(tmp_path, few, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(ClipgistError, match="name a folder on a larger disk with --cache"):
        train(few, tmp_path / "m", **QUICK)
