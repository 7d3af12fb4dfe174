"""What every feature must do. A new one is tested here as soon as it is in the registry."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from clipgist import extract, open_store, search
from clipgist.extraction.local import local_pass
from clipgist.extraction.spec import Clip, ExtractionSpec
from clipgist.features.base import entry_of, steps_of
from clipgist.features.registry import FEATURES, read_features
from clipgist.settings.extract import ExtractSettings
from clipgist.settings.keywords import URL
from clipgist.store.vectors import Vectors
from tests.conftest import run_inline
from tests.media import add_sound, street, write
from tests.references import cosine
from tests.stores import snapshot
from tests.tiny_encoders import write_tiny_ears, write_tiny_vit
from tools.chat_server import ChatServer

pytestmark = pytest.mark.parametrize("kind", FEATURES.names())


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """The settings of a run, already made, that has every feature of three overlapping clips."""
    folder = tmp_path_factory.mktemp("contract")
    sound = np.random.default_rng(0).normal(0, 0.1, 4 * 48000)
    video = add_sound(write(folder / "mute.mp4", street(4)), folder / "a.mp4", sound)
    settings = {"sources": video, "out": folder / "store", "features": FEATURES.names()}
    settings |= {"clip_seconds": 2, "stride_seconds": 1, "embed_seconds": 0.5, "frames_per_clip": 2}
    settings |= {
        "embed_model": write_tiny_vit(folder / "vit"),
        "audio_model": write_tiny_ears(folder / "ears"),
    }
    with ChatServer() as server, pytest.MonkeyPatch.context() as patch:
        run_inline(patch)
        patch.setenv(URL, server.url)
        assert extract(**settings).ok
        yield settings


@pytest.fixture
def store(settings):
    return open_store(settings["out"])


def test_it_survives_a_card_and_a_pickle(store, kind):
    feature = store.variants[kind]
    again = read_features(json.loads(json.dumps({kind: entry_of(feature)})))[kind]
    assert again == feature == pickle.loads(pickle.dumps(feature))
    assert hash(again) == hash(feature)
    assert set(feature.options) <= ExtractSettings.model_fields.keys()


def test_a_decoder_can_import_it_without_torch(kind):
    script = (
        f"import sys, clipgist.features.registry as r; r.FEATURES[{kind!r}]; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_its_table_has_its_schema(store, kind):
    table = pq.read_table(f"{store.location}/{kind}")
    assert table.num_rows >= 3
    assert table.schema.names[-len(store.variants[kind].schema()) :] == store.variants[kind].schema().names


def test_a_store_and_a_live_pass_give_the_same_vectors(settings, store, kind):
    feature = store.variants[kind].routed(lambda: False)
    spec = ExtractionSpec.of(ExtractSettings(**settings), {kind: feature})
    clips = [clip for clip in local_pass(str(settings["sources"]), spec) if isinstance(clip, Clip)]
    rows = [clip.rows[kind] for clip in clips]
    if steps := steps_of(feature):
        every = [row for some in rows for row in some]
        rows = [[row for row in every if row["step"] in steps.within(clip.span)] for clip in clips]
    live = [feature.pool(np.stack([row["features"] for row in some])).mean(axis=0) for some in rows]
    vectors = Vectors(store)
    stored = vectors.matrix(*vectors.resolve([kind]), store.clips()["clip_id"].to_pylist())
    assert stored.shape == (3, feature.size)
    assert cosine(stored, np.array(live)).min() >= 0.9995


def test_it_can_be_searched_by_example(store, kind):
    found = search(store, like="a@0", features=kind)
    assert [(hit.start_s, hit.end_s) for hit in found] == [(2, 4)]
    assert found.like.score == pytest.approx(1, abs=1e-5)


def test_a_lost_table_is_made_again_and_nothing_else(settings, store, kind):
    before = snapshot(settings["out"] / "clips")
    expected = store.table(kind)
    for part in (settings["out"] / kind).iterdir():
        part.unlink()
    assert extract(**settings).new_clips == 3
    assert store.table(kind).drop_columns("features") == expected.drop_columns("features")
    assert extract(**settings).new_clips == 0
    assert snapshot(settings["out"] / "clips") == before
