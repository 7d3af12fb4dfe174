"""Whole commands whose videos, stores and models are in buckets."""

import io
import json
import shutil
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clipgist import (
    add_labels,
    extract,
    load_model,
    open_store,
    predict,
    search,
    storage,
    study,
    train,
)
from clipgist.eye_tracking.readers.arrays import Arrays
from clipgist.tables.reading import read_rows
from tests.buckets import reaching, upload
from tests.media import street, write
from tests.stores import assert_same
from tests.test_released import RELEASED
from tools.gcs import gcs_server
from tools.processes import clipgist, invoke
from tools.service import serve
from tools.synthetic import info


def test_a_decoder_that_is_already_running_follows_a_new_emulator(walk, inline, tmp_path):
    extract(walk, tmp_path / "local", progress=False)
    with gcs_server() as env, reaching(env):
        upload("gs://bucket", walk, "walk.mp4")
        assert extract("gs://bucket/walk.mp4", tmp_path / "remote", progress=False).problems == []


def test_a_search_of_a_bucket_is_that_of_a_folder(bucket):
    for path in (RELEASED / "store").rglob("*.*"):
        upload(bucket, path, f"searched/{path.relative_to(RELEASED / 'store')}")
    example = open_store(RELEASED / "store").clips()["clip_id"][0].as_py()
    assert search(f"{bucket}/searched", like=example) == search(RELEASED / "store", like=example) != []


@pytest.mark.parametrize("on_ray", [False, pytest.param(True, marks=pytest.mark.long)])
def test_from_a_bucket_to_a_bucket(bucket, walk, inline, tmp_path, on_ray):
    (tmp_path / "videos").mkdir()
    upload(bucket, shutil.copy(walk, tmp_path / "videos/a b#?%20.mp4"), "in/a b#?%20.mp4")
    upload(bucket, write(tmp_path / "videos/b.mkv", street()), "in/b.mkv")
    arguments = ["extract", f"{bucket}/in/", "--out", f"{bucket}/store", "--save-images"]
    if on_ray:
        status, _, messages = clipgist(*arguments, "--address=local")
        assert status == 0, messages
    else:
        result = invoke(*arguments)
        assert result.exit_code == 0, result.output
    assert "nothing new to compute" in invoke(*arguments).stdout
    upload(bucket, write(tmp_path / "videos/b.mkv", street(seed=2)), "in/b.mkv")
    assert extract(f"{bucket}/in", f"{bucket}/store", save_images=True).new_clips == 1
    assert "Images   6" in invoke("status", f"{bucket}/store").stdout
    for entry in storage.walk(f"{bucket}/store"):
        storage.put(
            entry.location.replace(bucket, str(tmp_path)),
            storage.read(entry.location),
            staging=str(tmp_path),
        )
    extract(tmp_path / "videos", tmp_path / "local")
    assert_same(tmp_path / "store", tmp_path / "local")


@pytest.mark.long
def test_from_labels_in_a_bucket_to_a_served_model(bucket, walk, inline):
    upload(bucket, walk, "walks/a.mp4")
    storage.put(f"{bucket}/walks/a.info.json", json.dumps(info("a", 31, [0, 1])).encode(), staging="")
    extract(f"{bucket}/walks", f"{bucket}/labelled", progress=False)
    for _ in range(2):
        model = train(f"{bucket}/labelled", f"{bucket}/models/walks", progress=False)
    study(f"{bucket}/labelled", f"{bucket}/study", experiments=[], progress=False)
    assert b"Too few videos" in storage.read(f"{bucket}/study/report.html")
    stored = predict(f"{bucket}/labelled", model, f"{bucket}/scores.csv").table["score"].to_pylist()
    with serve("--model", f"{bucket}/models/walks") as service:
        answer = service.post(walk).json()
    assert answer["model"] == "walks"
    assert [clip["score"] for clip in answer["clips"][:5]] == pytest.approx(stored, abs=1e-4)


@pytest.mark.long
@pytest.mark.parametrize(("kind", "kind_settings"), [("attention", {"segments": 2}), ("vivit", {"size": 16})])
def test_a_network_trains_and_resumes_in_a_bucket(bucket, planted, inline, capsys, kind, kind_settings):
    from clipgist.models.neural.dataset import Batch

    for path in (planted / "videos").iterdir():
        upload(bucket, path, f"planted/{path.name}")
    extract(f"{bucket}/planted", store := f"{bucket}/planted-store", features="frames", frames_per_clip=2)
    add_labels(store, planted / "memento.json")
    out, settings, through = (
        f"{bucket}/{kind}",
        {"kind": kind, "width": 16, "epochs": 3, **kind_settings},
        Batch.through,
    )

    def stop_at_a_checkpoint(*arguments):
        if storage.walk(out):
            raise KeyboardInterrupt
        return through(*arguments)

    with patch.object(Batch, "through", stop_at_a_checkpoint), pytest.raises(KeyboardInterrupt):
        train(store, out, **settings)
    model = train(store, out, **settings)
    assert "Resuming after epoch 1." in capsys.readouterr().err
    assert len(storage.walk(out)) == 2
    stored = predict(store, model).table["score"][0].as_py()
    assert model.score(f"{bucket}/planted/00000.mp4").score == pytest.approx(stored, abs=1e-5)


def test_tables_arrays_and_models_are_read(bucket, model, tmp_path):
    pq.write_table(pa.table({"score": [0.5]}), tmp_path / "t.parquet")
    (tmp_path / "t.csv").write_text("score\n0.5\n")
    for name in ("t.parquet", "t.csv"):
        upload(bucket, tmp_path / name, name)
        assert [row.number("score") for row in read_rows(f"{bucket}/{name}", required={"score": ()})] == [0.5]
    np.savez(archive := io.BytesIO(), kite=np.eye(9))
    storage.save(f"{bucket}/maps.npz", archive.getvalue())
    assert (Arrays(f"{bucket}/maps.npz", "maps").stack("kite.npy") == np.eye(9)).all()
    for path in model.iterdir():
        if path.is_file():
            upload(bucket, path, f"replay/{path.name}")
    assert load_model(f"{bucket}/replay").card.id == load_model(model).card.id
