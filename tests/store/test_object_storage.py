"""Sources and stores on a real S3 server: SeaweedFS, on loopback."""

import json
import os
import shutil
import signal
import threading
import time
from unittest.mock import patch

import pytest
from pyarrow.fs import FileSelector

from benchmarks.footage import looped
from clipgist import ClipgistError, add_labels, extract, predict, storage, study, train
from clipgist.inputs.sources import find_files
from clipgist.store import lock
from tests.media import read, street, write
from tests.programs import needs
from tests.stores import assert_same
from tools.processes import clipgist, wait_for
from tools.s3 import s3_server
from tools.service import serve
from tools.synthetic import info

pytestmark = needs("weed")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("weed")) as (system, env), patch.dict(os.environ, env):
        yield system


def upload(path, key):
    storage.put(f"s3://bucket/{key}", path.read_bytes(), staging="")


def test_from_a_bucket_to_a_bucket(s3, walk, inline, tmp_path):
    (tmp_path / "videos").mkdir()
    upload(shutil.copy(walk, tmp_path / "videos/a b#?%20.mp4"), "in/a b#?%20.mp4")
    upload(write(tmp_path / "videos/b.mkv", street()), "in/b.mkv")
    arguments = ["extract", "s3://bucket/in/", "--out", "s3://bucket/store", "--save-images"]
    status, _, messages = clipgist(*arguments, "--address=local")
    assert status == 0, messages
    assert "nothing new to compute" in clipgist(*arguments)[1]
    upload(write(tmp_path / "videos/b.mkv", street(seed=2)), "in/b.mkv")
    assert extract("s3://bucket/in", "s3://bucket/store", save_images=True).new_clips == 1
    assert "Images   6" in clipgist("status", "s3://bucket/store")[1]
    for entry in storage.walk("s3://bucket/store"):
        storage.put(
            entry.location.replace("s3://bucket", str(tmp_path)),
            storage.read(entry.location),
            staging=str(tmp_path),
        )
    extract(tmp_path / "videos", tmp_path / "local")
    assert_same(tmp_path / "store", tmp_path / "local")


@pytest.mark.long
def test_from_labels_in_a_bucket_to_a_served_model(s3, walk, inline):
    upload(walk, "walks/a.mp4")
    storage.put("s3://bucket/walks/a.info.json", json.dumps(info("a", 31, [0, 1])).encode(), staging="")
    extract("s3://bucket/walks", "s3://bucket/labelled", progress=False)
    for _ in range(2):
        model = train("s3://bucket/labelled", "s3://bucket/models/walks", progress=False)
    study("s3://bucket/labelled", "s3://bucket/study", experiments=[], progress=False)
    assert b"Too few videos" in storage.read("s3://bucket/study/report.html")
    stored = predict("s3://bucket/labelled", model, "s3://bucket/scores.csv").table["score"].to_pylist()
    with serve("--model", "s3://bucket/models/walks") as service:
        answer = service.post(walk).json()
    assert answer["model"] == "walks"
    assert [clip["score"] for clip in answer["clips"][:5]] == pytest.approx(stored, abs=1e-4)


@pytest.mark.long
@pytest.mark.parametrize(("kind", "own"), [("attention", {"segments": 2}), ("vivit", {"size": 16})])
def test_a_network_trains_and_resumes_in_a_bucket(s3, planted, inline, capsys, kind, own):
    from clipgist.models.neural.feed import Batch

    for path in (planted / "videos").iterdir():
        upload(path, f"planted/{path.name}")
    extract("s3://bucket/planted", store := "s3://bucket/planted-store", features="frames", frames_per_clip=2)
    add_labels(store, planted / "memento.json")
    out, settings, through = (
        f"s3://bucket/{kind}",
        {"kind": kind, "width": 16, "epochs": 3, **own},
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
    assert model.score("s3://bucket/planted/00000.mp4").score == pytest.approx(stored, abs=1e-5)


def test_ctrl_c_during_an_upload_publishes_the_whole_object(s3, monkeypatch):
    class Interrupted:
        def open_output_stream(self, *args, **options):
            stream = s3.open_output_stream(*args, **options)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.1)
            return stream

    with monkeypatch.context() as patched:
        patched.setattr(storage, "_file_system", lambda *_: Interrupted())
        with pytest.raises(KeyboardInterrupt):
            storage.put("s3://bucket/whole", b"all of it", staging="")
    assert wait_for(lambda: storage.stat("s3://bucket/whole")).size == 9


def test_globs_and_manifests(s3):
    for key in ("g/a.mp4", "g/a.json", "g/x/b.mp4", "g/.c.mp4"):
        storage.put(f"s3://bucket/{key}", b"1", staging="")
    storage.put("s3://bucket/g/list.csv", b"path\nx/b.mp4\n", staging="")
    for source, names in (("*.mp4", "a"), ("**/*.mp4", "a x/b"), ("*", "a x/b"), ("list.csv", "x/b")):
        found = find_files([f"s3://bucket/g/{source}"], store="-").files
        assert list(found) == [f"s3://bucket/g/{name}.mp4" for name in names.split()]


def test_a_piece_reads_only_its_own_range(s3, tmp_path, monkeypatch):
    path = looped(write(tmp_path / "seed.mp4", street(10)), tmp_path / "long.mp4", 1500)
    upload(path, "long.mp4")
    monkeypatch.setattr(storage, "_RANGE_BYTES", 1 << 18)
    fetched, buffered = [], storage.io.BufferedReader

    class Counting(buffered):
        def read(self, size):
            before = self.raw.tell()
            data = super().read(size)
            fetched.append(abs(self.raw.tell() - before))
            return data

    monkeypatch.setattr(storage.io, "BufferedReader", Counting)
    clips, _ = read("s3://bucket/long.mp4", {"first": 150, "stop": 152})
    assert [clip.span.start for clip in clips] == [750e6, 755e6]
    assert 0 < sum(fetched) < path.stat().st_size / 4


def test_a_live_writer_is_respected_and_a_dead_one_replaced(s3, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 2)
    store = "s3://bucket/locked"
    with lock.hold(store, print), pytest.raises(ClipgistError, match="another run"), lock.hold(store, print):
        pass
    storage.put(f"{store}/_lock/dead", b"gone 1 2", staging="")
    with lock.hold(store, print) as check:
        check()
        [own] = storage.walk(store)
    assert own.location != f"{store}/_lock/dead"
    left = s3.get_file_info(FileSelector("bucket/locked/_lock", allow_not_found=True))
    assert left == []  # In a copy of the store on a disk, _lock has to be a file.


def test_a_stalled_writer_that_renews_its_lease_too_late_has_still_lost(s3, monkeypatch):
    store = "s3://bucket/stalled"
    monkeypatch.setattr(lock, "LEASE_SECONDS", 3600)  # So the first writer makes no renewal by itself.
    with lock.hold(store, print) as stalled:
        [lease] = storage.walk(store)
        monkeypatch.setattr(lock, "LEASE_SECONDS", 1)
        with lock.hold(store, print) as check:
            storage.put(lease.location, b"renewed", staging="")
            check()
        with pytest.raises(ClipgistError, match="took over"):
            stalled()


def test_wrong_credentials_are_an_error_in_words(s3, tmp_path):
    env = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    status, _, messages = clipgist("extract", "s3://bucket/in", "--out", tmp_path, env=env)
    assert (status, messages.startswith("Error: s3://bucket/in: "), "Traceback" in messages) == (
        2,
        True,
        False,
    )
