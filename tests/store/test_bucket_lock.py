"""The lease that allows one writer at a time in a store on object storage."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyarrow.fs import FileSelector

from clipgist import (
    ClipgistError,
    storage,
)
from clipgist.store import lock
from tests.buckets import refusing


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
