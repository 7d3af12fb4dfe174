"""Makes a finished job's highlights and previews, when they are first asked for."""

import hashlib
import tempfile
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple
from urllib.parse import quote

from clipgist.editing.folder import MAKERS, REEL, SUMMARY
from clipgist.editing.plan import Plan
from clipgist.editing.planning import plan_highlights
from clipgist.editing.preview import PART_SECONDS, plan_preview
from clipgist.editing.reel import write_clips, write_reel
from clipgist.editing.reframing import PredictGaze
from clipgist.editing.timeline import timeline_otio
from clipgist.serving.jobs.records import Job
from clipgist.serving.jobs.results import load_result
from clipgist.serving.jobs.store import MADE, JobStore
from clipgist.serving.messages import path_of
from clipgist.serving.refusals import ApiError
from clipgist.settings.highlights import ReelSettings
from clipgist.tables.writing import to_json

PREVIEW = "preview.mp4"


class FileRequest(NamedTuple):
    """Names one of the files of `highlights` for some settings, or else one part of the preview."""

    name: str
    settings: ReelSettings | None = None
    part: int = 0

    @property
    def folder(self) -> str:
        """Where it is kept within the job's folder, beside the files that are made with it."""
        if self.settings is None:
            return f"{MADE}/preview-{self.part}"
        return f"{MADE}/{hashlib.sha256(self.settings.model_dump_json().encode()).hexdigest()[:16]}"

    @property
    def path(self) -> str:
        """Its path within the job's folder."""
        return f"{self.folder}/{self.name}"

    @property
    def is_video(self) -> bool:
        """Whether making it takes encoding."""
        return self.name.endswith(".mp4")

    def cost(self, duration_s: float) -> float:
        """Estimate the seconds of CPU that it takes to make, for a video of this length."""
        seconds = min(self.settings.seconds if self.settings else PART_SECONDS, duration_s)
        is_slow = self.is_video or (self.settings and self.settings.aspect)
        return 1 + (seconds if is_slow else seconds / 30)


def make_file(store: JobStore, job_id: str, job: Job, request: FileRequest, gaze: PredictGaze) -> None:
    """Make a file and keep it, along with any that come at little more cost.

    Raises:
        ApiError: There is no such file, or no room for it.
        VideoError: The video cannot be read.
    """
    result = load_result(store, job_id, store.video_of(job_id, job))
    if request.settings is None:
        _make_videos(store, job_id, request, plan_preview(result, request.part), [])
        return
    plan = plan_highlights(result, request.settings, gaze)
    if request.name == SUMMARY:
        summary = {"source": job.source or job.video} | plan.as_dict()
        store.put(job_id, request.path, to_json(summary, indent=1).encode())
    elif not plan.segments:
        raise ApiError("no_highlights", plan.note or "")
    elif request.name in MAKERS:
        # An editor looks for the original by its name, since the service's copy is of no use there.
        makers = MAKERS | {
            "timeline.otio": partial(timeline_otio, url=None if job.source else quote(job.video))
        }
        store.put(job_id, request.path, makers[request.name](plan))
    elif request.name in (REEL, *plan.clip_names):
        _make_videos(store, job_id, request, plan, plan.clip_names)
    else:
        raise ApiError("not_found", f"There is no {request.name}; the last clip is {plan.clip_names[-1]}.")


def _make_videos(store: JobStore, job_id: str, request: FileRequest, plan: Plan, clips: list[str]) -> None:
    names = [REEL if clips else PREVIEW, *clips]
    with ExitStack() as stack:
        drafts = {name: stack.enter_context(tempfile.TemporaryFile()) for name in names}
        whole, *parts = map(path_of, drafts.values())
        write_reel(plan, whole)
        if clips:
            write_clips(plan, whole, parts)
        # The one that was asked for goes last, so that the others cannot push it out of a full store.
        for name in sorted(names, key=request.name.__eq__):
            store.put(job_id, f"{request.folder}/{name}", drafts[name])
