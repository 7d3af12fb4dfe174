"""Reads the label files that a user gives, and sorts their labels by the store's videos."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.inputs.identity import InputFile
from clipgist.labels.aliases import Aliases
from clipgist.labels.annotation import Annotation
from clipgist.labels.errors import LayoutError
from clipgist.labels.exports import folder_names, named_after, own_names, without_audience_parts
from clipgist.labels.files import Labels, is_studio_table, read_labels
from clipgist.labels.heatmap import CurveType, Heatmap
from clipgist.labels.matching import Matcher
from clipgist.labels.titles import Titles
from clipgist.labels.youtube import SIDECAR
from clipgist.messages import abbreviate_list

Label = Heatmap | Annotation


@dataclass
class GivenLabels:
    """Holds the labels of each video by its id, and what was left over."""

    stored_ids: list[str]
    heatmaps: dict[str, Heatmap] = field(default_factory=dict)
    annotations: dict[str, list[Annotation]] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)
    """The names that no video has."""
    empty: list[str] = field(default_factory=list)
    """The files that hold no label."""
    errors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Reader:
    """Reads label files, and gives one without ids to the video that it or its folder is named after."""

    matcher: Matcher
    titles: Titles
    headings: Mapping[str, str]
    curve_type: CurveType | None

    def read(self, location: str, video: str | None) -> Labels:
        """Read a file. Titles are slow to look up, so that is done only for a file that needs it."""
        stem = named_after(location)
        if video or self.matcher.named([stem]):
            return self._read(location, video or stem)
        try:
            labels = self._read(location, None)
        except LayoutError:
            if video := self._video_of(location):
                return self._read(location, video)
            raise
        # JSON without an id has been given the file's name.
        if any(isinstance(one, Heatmap) and stem in (one.name, *one.other_names) for one in labels):
            video = None if location.endswith(SIDECAR) else self._video_of(location)
        return self._read(location, video) if video else labels

    def is_of_export(self, location: str) -> bool:
        """Tell whether a file is a table of YouTube Studio's that is not named after a video itself."""
        return is_studio_table(location, self.headings) and not self._videos_called(own_names(location))

    def is_readable(self, location: str) -> bool:
        """Tell whether a table could be read as one video's."""
        try:
            return bool(read_labels(location, self.headings, "any"))
        except UsageError:
            return False

    def _read(self, location: str, video: str | None) -> Labels:
        return read_labels(location, self.headings, video, self.curve_type)

    def _video_of(self, location: str) -> str | None:
        videos = self._videos_called(own_names(location)) or self._videos_called(folder_names(location))
        if len(videos) > 1:
            raise UsageError(
                f"{location} could be of any of the videos {abbreviate_list(videos)}; give one with --video"
            )
        return next(iter(videos), None)

    def _videos_called(self, names: Sequence[str]) -> list[str]:
        for name in names:
            if videos := self.matcher.named([name]) or self.titles.videos(name):
                return videos
        return []


def read_given(
    locations: Sequence[str],
    files: Sequence[InputFile],
    headings: Mapping[str, str],
    video: str | None,
    curve_type: CurveType | None = None,
) -> GivenLabels:
    """Read label files. One without ids belongs to `video`, or else to the video that it is named after."""
    given = GivenLabels(list(dict.fromkeys(file.video_id for file in files)))
    matcher = Matcher(files)
    video_id = _find_video(matcher, video, given.stored_ids) if video else None
    reader = _Reader(matcher, Titles(files), headings, curve_type)
    labels: list[Label] = []
    for location in without_audience_parts(locations, reader.is_of_export, reader.is_readable):
        try:
            file_labels = reader.read(location, video_id)
        except UsageError as error:
            given.errors.append(str(error))
            continue
        labels += file_labels
        if all(map(_is_empty, file_labels)):
            given.empty.append(storage.printable(location))
    matcher.expect(labels)
    aliases = Aliases(labels)
    labels = [label for label in labels if not _is_empty(label)]
    redirected = _name_to_redirect(labels, video_id, matcher) if video_id else None
    heatmaps: defaultdict[str, list[Heatmap]] = defaultdict(list)
    unmatched = {}
    for label in labels:
        if video_id and label.name == redirected:
            videos = [video_id]
        elif isinstance(label, Heatmap):
            videos = matcher.videos(label, aliases.names(label))
        else:
            videos = matcher.named(aliases.names(label), label.origin, by_file=label.by_file)
        if len(videos) > 1:
            given.errors.append(f"{label.origin}: {_ambiguity(label.name, videos, matcher)}")
        elif not videos:
            unmatched[label.name] = True
        elif isinstance(label, Heatmap):
            heatmaps[videos[0]].append(label)
        else:
            given.annotations.setdefault(videos[0], []).append(label)
    given.unmatched = list(unmatched)
    for matched_id, (first, *others) in heatmaps.items():
        if conflicting := next((other for other in others if other.bins != first.bins), None):
            given.errors.append(
                f"{first.origin} and {conflicting.origin} give {matched_id} different heatmaps; "
                "give only one of them"
            )
        else:
            given.heatmaps[matched_id] = first
    return given


def _is_empty(label: Label) -> bool:
    return isinstance(label, Annotation) and label.is_empty


def _find_video(matcher: Matcher, video: str, stored_ids: Sequence[str]) -> str:
    matches = matcher.named([video])
    if not matches:
        raise UsageError(
            f"--video {video} is not in the store, whose videos are {abbreviate_list(stored_ids)}"
        )
    if len(matches) > 1:
        raise UsageError(f"--video {_ambiguity(video, matches, matcher)}")
    return matches[0]


def _name_to_redirect(labels: Sequence[Label], video_id: str, matcher: Matcher) -> str:
    """Return the name of the labels that --video is for: those without an id, or else the only video's."""
    names = list(dict.fromkeys(label.name for label in labels))
    if not names or video_id in names:
        return video_id
    if len(names) == 1 and matcher.named(names) in ([], [video_id]):
        return names[0]
    raise UsageError(
        f"--video is for a file without ids, but these labels are of {abbreviate_list(names, 3)}; "
        "leave it out"
    )


def _ambiguity(name: str, videos: Sequence[str], matcher: Matcher) -> str:
    paths = [matcher.source(video_id) for video_id in videos]
    common = posixpath.commonprefix(paths).rpartition("/")[0]
    shown = abbreviate_list([path.removeprefix(f"{common}/") for path in paths])
    return f"{name!r} could be any of the videos {shown}; name it by one of those"
