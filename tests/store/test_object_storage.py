"""Sources and stores on loopback: on SeaweedFS for S3, and on a strict stand-in for Google Cloud Storage."""

import io
import json
import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow.fs import FileSelector

from benchmarks.footage import looped
from clipgist import (
    ClipgistError,
    UsageError,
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
from clipgist.inputs.sources import find_files
from clipgist.store import lock
from clipgist.store.reader import read_part
from clipgist.tables.reading import read_rows
from tests.media import read, street, write
from tests.programs import needs
from tests.stores import assert_same
from tests.test_released import RELEASED
from tools.gcs import gcs_server
from tools.isolation import ENVIRONMENT
from tools.processes import clipgist, invoke, wait_for
from tools.s3 import s3_server
from tools.service import serve
from tools.synthetic import info


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("weed")) as (_, env), reaching(env):
        yield "s3://bucket"


@pytest.fixture(scope="module")
def gcs():
    with gcs_server() as env, reaching(env):
        yield "gs://bucket"


@pytest.fixture(params=[pytest.param("s3", marks=needs("weed")), "gcs"])
def bucket(request):
    return request.getfixturevalue(request.param)


@contextmanager
def reaching(env):
    with patch.dict(os.environ, env):
        storage._file_system.cache_clear()
        yield
    storage._file_system.cache_clear()


@contextmanager
def refusing(pattern, status):
    """Has the stand-in for Google refuse the requests that match."""
    url = os.environ["STORAGE_EMULATOR_HOST"] + "/faults"
    requests.put(url, json={pattern: status}, timeout=30)
    try:
        yield
    finally:
        requests.put(url, json={}, timeout=30)


def upload(bucket, path, key):
    storage.put(f"{bucket}/{key}", path.read_bytes(), staging="")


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


def test_from_a_bucket_to_a_bucket(bucket, walk, inline, tmp_path):
    (tmp_path / "videos").mkdir()
    upload(bucket, shutil.copy(walk, tmp_path / "videos/a b#?%20.mp4"), "in/a b#?%20.mp4")
    upload(bucket, write(tmp_path / "videos/b.mkv", street()), "in/b.mkv")
    arguments = ["extract", f"{bucket}/in/", "--out", f"{bucket}/store", "--save-images"]
    if bucket.startswith("s3://"):  # Starting Ray once is enough.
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


def test_ctrl_c_during_an_upload_publishes_the_whole_object(bucket, monkeypatch):
    system, _ = storage.resolve(bucket)

    class Interrupted:
        def open_output_stream(self, *args, **options):
            stream = system.open_output_stream(*args, **options)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.1)
            return stream

    with monkeypatch.context() as patched:
        patched.setattr(storage, "_file_system", lambda *_: Interrupted())
        with pytest.raises(KeyboardInterrupt):
            storage.put(f"{bucket}/whole", b"all of it", staging="")
    assert wait_for(lambda: storage.stat(f"{bucket}/whole")).size == 9


def test_globs_and_manifests(bucket):
    for key in ("g/a.mp4", "g/a.json", "g/x/b.mp4", "g/.c.mp4"):
        storage.put(f"{bucket}/{key}", b"1", staging="")
    storage.put(f"{bucket}/g/list.csv", b"path\nx/b.mp4\n", staging="")
    for source, names in (("*.mp4", "a"), ("**/*.mp4", "a x/b"), ("*", "a x/b"), ("list.csv", "x/b")):
        found = find_files([f"{bucket}/g/{source}"], store="-").files
        assert list(found) == [f"{bucket}/g/{name}.mp4" for name in names.split()]


def test_a_piece_reads_only_its_own_range(bucket, tmp_path, monkeypatch):
    path = looped(write(tmp_path / "seed.mp4", street(10)), tmp_path / "long.mp4", 1500)
    upload(bucket, path, "long.mp4")
    monkeypatch.setattr(storage, "_RANGE_BYTES", 1 << 18)
    fetched, readinto = [], storage._ObjectReader.readinto

    def counting(self, buffer):
        fetched.append(readinto(self, buffer))
        return fetched[-1]

    monkeypatch.setattr(storage._ObjectReader, "readinto", counting)
    clips, _ = read(f"{bucket}/long.mp4", {"first": 150, "stop": 152})
    assert [clip.span.start for clip in clips] == [750e6, 755e6]
    assert 0 < sum(fetched) < path.stat().st_size / 4


def test_a_live_writer_is_respected_and_a_dead_one_replaced(bucket, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 2)
    store = f"{bucket}/locked"
    with lock.hold(store, print), pytest.raises(ClipgistError, match="another run"), lock.hold(store, print):
        pass
    storage.put(f"{store}/_lock/dead", b"gone 1 2", staging="")
    with lock.hold(store, print) as check:
        check()
        [lease] = storage.walk(store)
    assert lease.location != f"{store}/_lock/dead"
    left = storage.resolve(bucket)[0].get_file_info(FileSelector("bucket/locked/_lock", allow_not_found=True))
    assert left == []  # In a copy of the store on a disk, _lock has to be a file.


def test_a_stalled_writer_that_renews_its_lease_too_late_has_still_lost(bucket, monkeypatch):
    store = f"{bucket}/stalled"
    monkeypatch.setattr(lock, "LEASE_SECONDS", 3600)  # So the first writer makes no renewal by itself.
    with lock.hold(store, print) as stalled:
        [lease] = storage.walk(store)
        monkeypatch.setattr(lock, "LEASE_SECONDS", 1)
        with lock.hold(store, print) as check:
            storage.put(lease.location, b"renewed", staging="")
            check()
        with pytest.raises(ClipgistError, match="took over"):
            stalled()


@needs("weed")
def test_wrong_credentials_are_an_error_in_words(s3, tmp_path):
    env = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    status, _, messages = clipgist("extract", "s3://bucket/in", "--out", tmp_path, env=env)
    assert (status, messages.startswith("Error: s3://bucket/in: "), "Traceback" in messages) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize("size", [0, 1, 50])
def test_an_object_reads_as_a_local_file_does(bucket, tmp_path, size):
    (tmp_path / "bytes").write_bytes(bytes(range(size)))
    upload(bucket, tmp_path / "bytes", "bytes")
    assert storage.read(f"{bucket}/bytes") == bytes(range(size))

    def outcome(file, offset, whence, count):
        try:
            return file.seek(offset, whence), file.read(count), file.tell()
        except OSError as error:
            return error.errno

    offsets = st.sampled_from([0, size]) | st.integers(-60, 60)

    @settings(max_examples=15)
    @given(st.lists(st.tuples(offsets, st.integers(0, 2), st.integers(-1, 60)), min_size=3, max_size=6))
    def check(steps):
        with (
            storage.open_file(f"{bucket}/bytes", range_bytes=8) as remote,
            open(tmp_path / "bytes", "rb") as local,
        ):
            for step in [(0, os.SEEK_END, 1), *steps]:
                assert outcome(remote, *step) == outcome(local, *step)

    check()


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("b.mp4", {"movflags": "faststart"}), ("c.ts", {}), ("d.mkv", {})]
)
def test_each_container_gives_the_clips_of_its_local_copy(bucket, tmp_path, name, options):
    path = write(tmp_path / name, street(), container_options=options)
    upload(bucket, path, f"containers/{name}")
    remote, local = (read(location)[0] for location in (f"{bucket}/containers/{name}", path))
    assert [clip.span for clip in remote] == [clip.span for clip in local] != []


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


def test_a_listing_of_several_pages_is_whole(gcs):
    locations = [f"{gcs}/pages/{number:02}" for number in range(45)]
    storage.for_each(lambda location: storage.save(location, b"1"), locations)
    assert [entry.location for entry in storage.walk(f"{gcs}/pages")] == locations


def test_an_object_that_is_replaced_during_a_read_is_an_os_error(gcs):
    storage.save(f"{gcs}/changing", b"a" * 100)
    with storage.open_file(f"{gcs}/changing", range_bytes=8) as file:
        storage.save(f"{gcs}/changing", b"b" * 100)
        file.seek(50)
        with pytest.raises(FileNotFoundError, match="gs://bucket/changing"):
            file.read(1)


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "answered INVALID_ARGUMENT (Bad Request)"),
        (401, "needs valid credentials; set GOOGLE_APPLICATION_CREDENTIALS"),
        (403, "answered PERMISSION_DENIED (Forbidden)"),
    ],
)
def test_googles_refusals_are_errors_in_words(gcs, tmp_path, status, words):
    location = f"{gcs}/refused"
    with refusing(".", status):
        for operation in (storage.stat, storage.walk, storage.read, storage.open_file, storage.delete):
            with pytest.raises(OSError, match=location):
                operation(location)
        with pytest.raises(UsageError, match=f"cannot write {location}"):
            storage.save(location, b"1")
        result = invoke("extract", location, "--out", tmp_path)
    assert result.exit_code == 2
    assert f"Error: {location}: Google Cloud Storage {words}" in result.stderr


def test_a_download_that_cannot_start_is_an_error_in_words(gcs):
    storage.save(f"{gcs}/listed", b"1")
    with refusing("alt=media", 403), pytest.raises(OSError, match="its download could not start"):
        storage.open_file(f"{gcs}/listed")
    with refusing("alt=media", 403), pytest.raises(ClipgistError, match="its download could not start"):
        read_part(f"{gcs}/listed")


def test_retries_end_when_google_does_not_answer(monkeypatch):
    monkeypatch.setattr(storage, "_GCS_RETRY_SECONDS", 1)
    with (
        reaching(ENVIRONMENT),
        pytest.raises(UsageError, match=r"a\.csv: .* unavailable after 1 s .*connect"),
    ):
        storage.read_given("gs://bucket/a.csv", 100)


@pytest.mark.parametrize("form", ["{}", "http://{}/"])
def test_the_emulators_address_alone_is_enough(gcs, form):
    storage.save(f"{gcs}/here", b"1")
    host = os.environ["STORAGE_EMULATOR_HOST"].removeprefix("http://")
    with reaching({"STORAGE_EMULATOR_HOST": form.format(host)}):
        options = storage._gcs_options()
        assert (options["anonymous"], options["endpoint_override"]) == (True, host)
        del os.environ["CLOUD_STORAGE_EMULATOR_ENDPOINT"]
        assert storage.read(f"{gcs}/here") == b"1"


def test_addresses_that_cannot_be_are_errors_in_words(bucket):
    with pytest.raises(UsageError, match="names no bucket"):
        storage.absolute(bucket.removesuffix("bucket"))
    with pytest.raises(UsageError, match="a//b"):
        storage.read_given(f"{bucket}/a//b", 100)


def test_leases_are_judged_without_opening_them(gcs, monkeypatch):
    """Opening a lease races with its renewal, and Google then answers 404, as if it had been released."""
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1)
    store = f"{gcs}/unopened"
    storage.save(f"{store}/_lock/dead", b"gone 1 2")
    with refusing("^GET .*_lock.*alt=media", 404), lock.hold(store, print) as check:
        assert not storage.stat(f"{store}/_lock/dead")
        with pytest.raises(ClipgistError, match="another run is writing"), lock.hold(store, print):
            pass
        check()


def test_a_live_writer_is_seen_when_modification_times_are_too_coarse(bucket, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1)
    walk = storage.walk
    monkeypatch.setattr(storage, "walk", lambda folder: [e._replace(modified_ns=0) for e in walk(folder)])
    store = f"{bucket}/coarse"
    with lock.hold(store, print), pytest.raises(ClipgistError, match="another run"), lock.hold(store, print):
        pass


def test_of_writers_that_start_together_at_most_one_is_let_in(bucket, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 3)
    start, decided = threading.Barrier(4, timeout=60), threading.Barrier(4, timeout=60)

    def is_let_in(_):
        start.wait()
        try:
            with lock.hold(f"{bucket}/raced", print):
                decided.wait()
                return True
        except ClipgistError:
            decided.wait()
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(is_let_in, range(4))) <= 1


def test_a_run_that_stalled_while_it_waited_gives_way_to_one_that_went_ahead(gcs, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.2)
    store = f"{gcs}/overtaken"
    storage.save(f"{store}/_lock/dead", b"gone 1 2")

    def overtake(_):
        storage.delete(f"{store}/_lock/dead")
        storage.save(f"{store}/_lock/other", b"alive 1")
        storage.save(f"{store}/.writer", b"other")

    with pytest.raises(ClipgistError, match="another run is writing"), lock.hold(store, overtake):
        pass
    assert storage.read(f"{store}/.writer") == b"other"


def test_an_unmerged_downloads_sound_is_found_beside_its_picture(bucket, walk):
    for name in ("a.f137.mp4", "a.f140.m4a"):
        upload(bucket, walk, f"unmerged/{name}")
    [file] = find_files([f"{bucket}/unmerged/a.f137.mp4"]).files.values()
    assert file.sound == f"{bucket}/unmerged/a.f140.m4a"
