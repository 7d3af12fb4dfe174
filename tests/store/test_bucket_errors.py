"""What object storage refuses comes out as an error in words."""

import os

import pytest

from clipgist import (
    ClipgistError,
    UsageError,
    storage,
)
from clipgist.store.part_files import read_part
from tests.buckets import reaching, refusing
from tests.programs import needs
from tools.isolation import ENVIRONMENT
from tools.processes import clipgist, invoke


@needs("weed")
def test_wrong_credentials_are_an_error_in_words(s3, tmp_path):
    env = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    status, _, messages = clipgist("extract", "s3://bucket/in", "--out", tmp_path, env=env)
    assert (status, messages.startswith("Error: s3://bucket/in: "), "Traceback" in messages) == (
        2,
        True,
        False,
    )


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


def test_addresses_that_cannot_be_are_errors_in_words(bucket):
    with pytest.raises(UsageError, match="names no bucket"):
        storage.absolute(bucket.removesuffix("bucket"))
    with pytest.raises(UsageError, match="a//b"):
        storage.read_given(f"{bucket}/a//b", 100)
