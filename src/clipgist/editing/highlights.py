"""Scores videos, and writes the highlights of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clipgist import storage
from clipgist.editing.folder import HighlightsFolder, is_earlier_output
from clipgist.editing.plan import Plan, Segment
from clipgist.editing.planning import plan_highlights
from clipgist.errors import UsageError, VideoError
from clipgist.inputs.names import choose_ids
from clipgist.inputs.sources import find_files
from clipgist.models.batch_scoring import show_scoring
from clipgist.models.model import Model, load_model
from clipgist.progress import Progress
from clipgist.results import data_frame, short_repr
from clipgist.settings.base import PathLike
from clipgist.settings.highlights import HighlightSettings
from clipgist.settings.signatures import keywords_from
from clipgist.store.outputs import claim_folder

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("video", "start_s", "end_s", "score", "rank", "start_frame", "end_frame", "clip")


@dataclass(frozen=True)
class Reel:
    """Holds one video's highlights, and says where their files are."""

    plan: Plan
    folder: str
    files: list[str]
    """The paths of the files within `folder`."""

    def __repr__(self) -> str:
        return short_repr(self, video=self.video, folder=self.folder, segments=self.segments, note=self.note)

    @property
    def video(self) -> str:
        """The video's name."""
        return self.plan.video

    @property
    def segments(self) -> list[Segment]:
        """The segments in order of time, each with `start_s`, `end_s` and `score`."""
        return self.plan.segments

    @property
    def note(self) -> str | None:
        """A sentence that says why the reel is not what was asked for, if it is not."""
        return self.plan.note


class Highlights(list[Reel]):
    """Lists the reel of each video that could be read. `errors` says what was wrong with each other one."""

    def __init__(self, reels: Sequence[Reel] = (), errors: Sequence[str] = ()) -> None:
        super().__init__(reels)
        self.errors = list(errors)

    def __repr__(self) -> str:
        return short_repr(self, videos=[reel.video for reel in self], errors=self.errors)

    def to_pandas(self) -> "pd.DataFrame":
        """Return a row for each segment, with its video, its times and frames, its score and its file."""
        rows = [
            fields | {"video": reel.video, "clip": f"{reel.folder}/{fields['clip']}"}
            for reel in self
            for fields in reel.plan.as_dict()["segments"]
        ]
        return data_frame(rows, _COLUMNS)


@keywords_from(HighlightSettings)
def highlights(
    sources: PathLike | Sequence[PathLike] | None = None,
    out: PathLike | None = None,
    *,
    model: PathLike | Model | None = None,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Highlights:
    """Cut the best moments of each video into a reel, with clips, a thumbnail, chapters and a timeline.

    A bad file among good ones does not raise: it is in the result's `errors`. The other keywords are the
    options of `clipgist highlights`, as in `seconds=15, aspect="9:16"`.

    Args:
        sources: Files, folders, globs, s3:// or gs:// prefixes, and manifests.
        out: The folder that gets a folder of files for each video.
        model: A model, a built-in one's name, or a folder that `train` wrote. By default, builtin:highlights.
        config: A TOML file of settings, which the other arguments override.
        progress: Whether to show progress on standard error.

    Raises:
        VideoError: None of the videos could be read.
    """
    chosen = HighlightSettings.load(config, sources=sources, out=out, model=model, **settings)
    outcomes = list(cut_each(chosen, load_model(model or chosen.model), progress=progress))
    reels = [outcome for outcome in outcomes if isinstance(outcome, Reel)]
    errors = [outcome for outcome in outcomes if isinstance(outcome, VideoError)]
    if not reels:
        raise errors[0]
    return Highlights(reels, list(map(str, errors)))


def cut_each(settings: HighlightSettings, model: Model, *, progress: bool) -> Iterator[Reel | VideoError]:
    """Yield each video's reel once it is written. A bad file yields its error, and the rest go on.

    Raises:
        UsageError: The request is wrong, or an output would be lost. That is checked before any work.
    """
    out = claim_folder(settings.out)
    videos = _find_videos(settings.sources)
    names = choose_ids({video: video for video in videos}, set(), {})
    folders = [
        HighlightsFolder(f"{out}/{names[video]}", video, videos, force=settings.force) for video in videos
    ]
    for video, folder in zip(videos, folders, strict=True):
        try:
            with Progress(shown=progress) as display:
                reel = _cut(video, storage.printable(names[video]), folder, model, settings, display)
        except VideoError as error:
            yield error
        else:
            yield reel


def _find_videos(sources: Sequence[str]) -> list[str]:
    """List the videos. A folder or a glob does not give the reels and clips of an earlier run."""
    named = set(map(storage.absolute, sources))
    videos = [video for video in find_files(sources).files if video in named or not is_earlier_output(video)]
    if not videos:
        raise UsageError(
            f"there are only earlier highlights at {', '.join(sources)}; name one to cut it again"
        )
    return videos


def _cut(
    video: str,
    name: str,
    folder: HighlightsFolder,
    model: Model,
    settings: HighlightSettings,
    display: Progress,
) -> Reel:
    result = model.score(video, query=settings.query, progress=show_scoring(display, video), frame_stats=True)
    display.stage(f"Choosing the highlights of {name}")
    plan = plan_highlights(result, settings)
    files = folder.write(plan, lambda share: display.part(f"Writing the reel of {name}, {share:.0%}", share))
    return Reel(plan, folder.location, files)
