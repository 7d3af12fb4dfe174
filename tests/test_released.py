"""What released versions wrote must open whole. `released/` was made by 0.2.0 from made-up features."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from clipgist import extract, open_store, predict

RELEASED = Path(__file__).with_name("released")
SCORES = [0.85065564, 0.41560610, 0.16289903, 0.78858530, 0.30831886, 0.45176274]


def test_its_model_scores_its_store_as_it_did():
    found = predict(RELEASED / "store", RELEASED / "model").table
    assert found["score"].to_pylist() == pytest.approx(SCORES, abs=1e-6)
    assert found["label"].null_count == 0


def test_an_old_warning_names_a_command_that_every_user_has(tmp_path):
    model = shutil.copytree(RELEASED / "model", tmp_path / "model")
    card = json.loads((model / "model.json").read_text())
    opening = "This model learnt from invented labels, so its scores say nothing about what people replay. "
    old = opening + "Train a real one from YouTube links with `make model LINKS=FILE`."
    (model / "model.json").write_text(json.dumps(card | {"warnings": [old, *card["warnings"]]}))
    invented, untested, *_ = predict(RELEASED / "store", model).warnings
    assert invented.startswith(opening)
    assert "`clipgist train`" in invented
    assert "`make" not in invented
    assert [untested] == card["warnings"]


def test_its_store_takes_more_videos_and_pathways(tmp_path, walk, chat, inline):
    old = open_store(store := shutil.copytree(RELEASED / "store", tmp_path / "store"))
    gist = old.gist()
    assert extract(walk, store, features="keywords", keywords_url=chat.url, **old.card["clips"]).ok
    assert open_store(store).gist() == gist
    assert len({pq.read_schema(part).to_string() for part in (store / "clips").iterdir()}) == 1
    assert open_store(store).clips().num_rows > len(SCORES)
    assert predict(store, RELEASED / "model").table["score"].to_pylist() == pytest.approx(SCORES, abs=1e-6)
