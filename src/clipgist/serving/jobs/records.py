"""Defines the small JSON files that say what a job is and how it stands."""

from datetime import UTC, datetime
from typing import ClassVar, Literal

from pydantic import BaseModel, Field


def now() -> datetime:
    """Return the present time, in UTC."""
    return datetime.now(UTC)


class Record(BaseModel):
    """Is one file in a job's folder."""

    FILE: ClassVar[str]


class Job(Record):
    """Says what was asked for. It is written last and deleted first, so a job exists while this does."""

    FILE: ClassVar = "job.json"

    video: str
    """The video's name, for display only."""
    model: str
    query: str = ""
    captions: tuple[str, ...] = ()
    source: str | None = None
    """The video's address, if it was named and not uploaded."""
    source_fingerprint: str | None = None
    created_at: datetime = Field(default_factory=now)


class Progress(Record):
    """Says how far an unfinished job has come. Whoever holds the job writes this again every few seconds."""

    FILE: ClassVar = "progress.json"

    status: Literal["queued", "running"] = "queued"
    progress: float = 0
    seconds_left: float | None = None
    starts: int = 0
    """How many times its scoring has begun."""
    setback: str | None = None
    """Why it last had to stop, if that is known."""


class Ending(Record):
    """Says how a job ended, and when it is to be deleted."""

    FILE: ClassVar = "ending.json"

    status: Literal["done", "failed", "cancelled"]
    error: str | None = None
    expires_at: datetime
