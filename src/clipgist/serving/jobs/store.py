"""Keeps jobs in a folder or a bucket, for a limited time and within a total size.

Each job has a folder of its own. Every file is written whole, so any process may die at any moment.
"""

import glob
import os
import re
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import IO, Literal, Self, TypeVar

from platformdirs import user_data_dir

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.messages import strerror
from clipgist.serving.jobs.records import Ending, Job, Progress, Record, now
from clipgist.serving.refusals import ApiError
from clipgist.settings.serve import ServiceSettings

R = TypeVar("R", bound=Record)

ID_PATTERN = "[0-9a-f]{32}"
VIDEO = "video"
MADE = "made"
"""The folder, within a job's, of the files that can be made again."""

# Nothing else in the folder is ever counted or deleted.
_PREFIX = "clipgist-job-"
_JOB_FILE = re.compile(f"/{_PREFIX}({ID_PATTERN})/(.+)")
_RECOUNT_SECONDS = 10
# Videos may fill only this share, so that the jobs which were accepted have room for their results.
_VIDEO_SHARE = 0.9

Listing = dict[str, dict[str, storage.Entry]]
"""The files of each job, by its id and then by their paths in its folder."""


class JobStore:
    """Reads and writes jobs. Any number of processes and threads may share its location."""

    def __init__(self, location: str, *, hours: float, max_bytes: int) -> None:
        self.location = location
        # A file that is being written shows its progress on a disk, but not in a bucket.
        self.orphan_seconds = 600 if storage.is_remote(location) else 60
        """A folder that has no job, and has not changed for this long, was left by a process that died."""
        self._lifetime = timedelta(hours=hours)
        self._max_bytes = max_bytes
        self._counting = threading.Lock()
        self._counted_at = -float("inf")
        self._used_bytes = 0
        self._arriving_bytes = 0

    @classmethod
    def of(cls, settings: ServiceSettings) -> Self:
        """Return the store that some settings name."""
        location = storage.absolute(settings.jobs or os.path.join(user_data_dir("clipgist"), "jobs"))
        return cls(location, hours=settings.job_hours, max_bytes=round(settings.max_jobs_mb * 1e6))

    def check_writable(self) -> None:
        """Raise UsageError if no job could be kept."""
        try:
            self.delete(self._make_folder())
        except OSError as error:
            raise UsageError(f"cannot keep jobs in {self.location}: {strerror(error)}") from error

    def path(self, job_id: str, name: str = "") -> str:
        """Return the location of a job's folder, or of a file in it."""
        return f"{self.location}/{_PREFIX}{job_id}/{name}".removesuffix("/")

    def video_of(self, job_id: str, job: Job) -> str:
        """Return the location of a job's video. Raise ApiError if one that it only names has changed."""
        if job.source is None:
            return self.path(job_id, VIDEO)
        entry = storage.stat(job.source)
        if entry is None or entry.fingerprint != job.source_fingerprint:
            raise ApiError("unusable_video", f"{job.source} has changed or gone since the job was made.")
        return job.source

    def create(self, job: Job, video: IO[bytes] | storage.Entry | None = None) -> str:
        """Keep a new job, with a copy of its video unless it names a source, and return its id.

        Raises:
            ApiError: There is no room for it.
        """
        job_id = self._make_folder()
        try:
            if isinstance(video, storage.Entry):
                with self._room_for(video.size, VIDEO):
                    storage.copy(video.location, self.path(job_id, VIDEO))
            elif video:
                self.put(job_id, VIDEO, video)
            self.put(job_id, Job.FILE, job.model_dump_json().encode())
        except BaseException:
            with suppress(OSError):
                self.delete(job_id)
            raise
        return job_id

    def read(self, job_id: str, kind: type[R]) -> R | None:
        """Return one of a job's records, or None if it has no such record."""
        try:
            return kind.model_validate_json(storage.read(self.path(job_id, kind.FILE)))
        except FileNotFoundError:
            return None

    def write(self, job_id: str, record: Record) -> None:
        """Write one of a job's records. They are tiny, and must not be refused for want of room."""
        storage.put(
            self.path(job_id, record.FILE), record.model_dump_json().encode(), staging=self.path(job_id)
        )

    def put(self, job_id: str, name: str, data: bytes | IO[bytes]) -> None:
        """Write one of a job's files. Raise ApiError if there is no room for it."""
        size = len(data) if isinstance(data, bytes) else os.fstat(data.fileno()).st_size
        with self._room_for(size, name):
            storage.put(self.path(job_id, name), data, staging=self.path(job_id))

    def exists(self, job_id: str) -> bool:
        """Say whether a job is there, and has not been cancelled or deleted."""
        return storage.stat(self.path(job_id, Job.FILE)) is not None

    def end(
        self, job_id: str, status: Literal["done", "failed", "cancelled"], error: str | None = None
    ) -> None:
        """Record how a job ended, which starts its time to expiry. Only one that is done keeps its video."""
        self.write(job_id, Ending(status=status, error=error, expires_at=now() + self._lifetime))
        if status == "failed":
            self._delete_all_but(job_id, Job.FILE, Ending.FILE)
        elif status == "cancelled":
            storage.delete(self.path(job_id, Job.FILE))
            self._delete_all_but(job_id, Ending.FILE)

    def delete(self, job_id: str) -> None:
        """Delete all that there is of a job."""
        storage.delete(self.path(job_id, Job.FILE))
        storage.delete_folder(self.path(job_id))

    def clear_late_writes(self, job_id: str) -> None:
        """If a job was cancelled or deleted while it was being worked on, delete what was written since."""
        if self.exists(job_id):
            return
        ending = self.read(job_id, Ending)
        if ending and ending.status == "cancelled":
            self._delete_all_but(job_id, Ending.FILE)
        else:
            self.delete(job_id)

    def listing(self) -> Listing:
        """List every job's files."""
        jobs: Listing = defaultdict(dict)
        for entry in storage.walk(self.location):
            match = _JOB_FILE.fullmatch(entry.location.removeprefix(self.location))
            if match and entry.size >= 0:
                jobs[match[1]][match[2]] = entry
        return dict(jobs)

    def delete_empty_folders(self, listing: Listing) -> None:
        """Delete the folders on a disk that a dead process left with no file, which a listing lacks."""
        for folder in glob.glob(f"{glob.escape(self.location)}/{_PREFIX}*"):
            job_id = folder.rpartition(_PREFIX)[2]
            with suppress(FileNotFoundError):
                is_unlisted = re.fullmatch(ID_PATTERN, job_id) and job_id not in listing
                if is_unlisted and time.time() - os.stat(folder).st_mtime > self.orphan_seconds:
                    self.delete(job_id)

    def check_room(self, size: int) -> None:
        """Raise ApiError if there is no room for a video of this size."""
        with self._counting:
            self._make_room(size, VIDEO)

    @contextmanager
    def _room_for(self, size: int, name: str) -> Iterator[None]:
        """Set aside room for a file while the block writes it. Reels and previews give way, oldest first.

        Raises:
            ApiError: There is no room.
        """
        with self._counting:
            self._make_room(size, name)
            self._arriving_bytes += size
        try:
            yield
        finally:
            with self._counting:
                self._arriving_bytes -= size
                self._used_bytes += size

    def _make_folder(self) -> str:
        """Make the folder of a new job, which only this user can read, and return the job's id."""
        job_id = secrets.token_hex(16)
        if not storage.is_remote(self.location):
            os.makedirs(self.location, 0o700, exist_ok=True)
            os.mkdir(self.path(job_id), 0o700)
        self.write(job_id, Progress())
        return job_id

    def _make_room(self, size: int, name: str) -> None:
        limit = f"the limit of {self._max_bytes / 1e6:,g} MB for all jobs"
        room = round(_VIDEO_SHARE * self._max_bytes) if name == VIDEO else self._max_bytes
        if size > room:
            raise ApiError("too_large", f"The file is too large for {limit}.")
        needed = self._arriving_bytes + size
        # Other processes write too, so an earlier count is trusted only while the store is far from full.
        is_stale = time.monotonic() - self._counted_at > _RECOUNT_SECONDS
        if is_stale or 2 * (self._used_bytes + needed) > room:
            self._recount(room - needed)
        if self._used_bytes + needed > room:
            raise ApiError("jobs_full", f"There is no room within {limit}. Delete some, or let them expire.")

    def _recount(self, wanted_bytes: int) -> None:
        """Count the bytes in use, and delete files that can be made again if that brings it down enough."""
        files = [item for job in self.listing().values() for item in job.items()]
        self._counted_at = time.monotonic()
        drafts = sum(entry.size for name, entry in files if re.fullmatch(ID_PATTERN, name))
        # The drafts that this process is writing are counted already, as arriving.
        self._used_bytes = sum(entry.size for _, entry in files) - min(drafts, self._arriving_bytes)
        made = [entry for name, entry in files if name.startswith(f"{MADE}/")]
        if self._used_bytes - sum(entry.size for entry in made) <= wanted_bytes:
            made.sort(key=lambda entry: entry.modified_ns, reverse=True)
            while self._used_bytes > wanted_bytes:
                oldest = made.pop()
                storage.delete(oldest.location)
                self._used_bytes -= oldest.size

    def _delete_all_but(self, job_id: str, *kept: str) -> None:
        for entry in storage.walk(self.path(job_id)):
            if os.path.basename(entry.location) not in kept:
                storage.delete(entry.location)
