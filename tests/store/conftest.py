"""Buckets on loopback: on SeaweedFS for S3, and on a strict stand-in for Google Cloud Storage."""

import pytest

from tests.buckets import reaching
from tests.programs import needs
from tools.gcs import gcs_server
from tools.s3 import s3_server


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
