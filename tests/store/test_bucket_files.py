"""Listing, reading and writing objects, as for local files."""

import os
import signal
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.footage import looped
from clipgist import (
    storage,
)
from clipgist.inputs.sources import find_files
from tests.buckets import reaching, upload
from tests.media import read, street, write
from tests.serving.test_job_store import check_a_jobs_life
from tools.processes import wait_for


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


@pytest.mark.parametrize("form", ["{}", "http://{}/"])
def test_the_emulators_address_alone_is_enough(gcs, form):
    storage.save(f"{gcs}/here", b"1")
    host = os.environ["STORAGE_EMULATOR_HOST"].removeprefix("http://")
    with reaching({"STORAGE_EMULATOR_HOST": form.format(host)}):
        options = storage._gcs_options()
        assert (options["anonymous"], options["endpoint_override"]) == (True, host)
        del os.environ["CLOUD_STORAGE_EMULATOR_ENDPOINT"]
        assert storage.read(f"{gcs}/here") == b"1"


def test_an_unmerged_downloads_sound_is_found_beside_its_picture(bucket, walk):
    for name in ("a.f137.mp4", "a.f140.m4a"):
        upload(bucket, walk, f"unmerged/{name}")
    [file] = find_files([f"{bucket}/unmerged/a.f137.mp4"]).files.values()
    assert file.sound == f"{bucket}/unmerged/a.f140.m4a"


def test_the_services_jobs(bucket):
    check_a_jobs_life(f"{bucket}/service-jobs")
