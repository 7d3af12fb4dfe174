"""Buckets on loopback: on SeaweedFS for S3, and on a strict stand-in for Google Cloud Storage."""

import pytest

from tests.buckets import reaching
from tests.programs import needs
from tools.gcs import gcs_server
from tools.s3 import s3_server


@pytest.fixture(scope="package")
def s3_environment(tmp_path_factory):
    """One server for all these modules, since a new one warms up for 15 s before it takes a second object."""
    with s3_server(tmp_path_factory.mktemp("weed")) as (_, env):
        yield env


@pytest.fixture(scope="module")
def s3(s3_environment):
    with reaching(s3_environment):
        yield "s3://bucket"


@pytest.fixture(scope="module")
def gcs():
    with gcs_server() as env, reaching(env):
        yield "gs://bucket"


@pytest.fixture(params=[pytest.param("s3", marks=needs("weed")), "gcs"])
def bucket(request):
    return request.getfixturevalue(request.param)
