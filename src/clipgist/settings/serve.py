"""Declares the settings of the service."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from clipgist.settings.base import REPEATED, Location, Locations, Settings, one_or_many
from clipgist.settings.builtin import HIGHLIGHTS, MEMORABILITY

API_KEY = "CLIPGIST_API_KEY"


def _checked_prefix(prefix: str) -> str:
    if not re.match(r"(s3|gs)://[^/]", prefix):
        raise ValueError(f"give a prefix such as s3://bucket/videos or gs://bucket, not {prefix!r}")
    return prefix.rstrip("/")


_Prefix = Annotated[str, AfterValidator(_checked_prefix)]


class ServiceSettings(Settings):
    """Holds the settings of the Ray Serve application, which a Serve config gives as its `args`."""

    model: Locations = Field(
        (HIGHLIGHTS, MEMORABILITY),
        min_length=1,
        description="Models, each as PATH or NAME=PATH. The first is the default.",
    )
    allow_anonymous: bool = Field(False, description=f"Serve beyond loopback without {API_KEY}.")
    max_upload_mb: float = Field(4000, gt=0, description="The largest upload, in millions of bytes.")
    max_minutes: float = Field(240, gt=0, le=2880, description="The longest video.")
    max_uploads: int = Field(
        32, ge=1, le=1000, description="Requests that may wait for their answer. Any more get 429."
    )
    timeout_seconds: float = Field(3600, gt=0, description="The longest that a request may take.")
    idle_seconds: float = Field(
        60, gt=0, description="Give up on an upload that falls this far behind the least rate."
    )
    min_upload_rate: float = Field(10, gt=0, description="The least rate, in thousands of bytes a second.")
    jobs: Location | None = Field(
        None,
        description="The folder, or s3:// or gs:// prefix, in which jobs are kept. By default, "
        "clipgist/jobs in your data folder.",
    )
    job_hours: float = Field(24, gt=0, le=87_600, description="How long a job is kept after it ends.")
    max_jobs_mb: float = Field(20_000, gt=0, description="The total size of all jobs, in millions of bytes.")
    max_jobs: int = Field(100, ge=1, le=1000, description="Jobs that may be unfinished. Any more get 429.")
    allow_source: Annotated[tuple[_Prefix, ...], BeforeValidator(one_or_many), REPEATED] = Field(
        (), description="An s3:// or gs:// prefix under which a job may name its video."
    )


class ServeSettings(ServiceSettings):
    """Holds the settings of `clipgist serve`: the application's, and the address to listen on."""

    host: str = Field("127.0.0.1", min_length=1, description=f"Any but loopback needs {API_KEY}.")
    port: int = Field(8000, ge=1, le=65535, description="The port to listen on.")
