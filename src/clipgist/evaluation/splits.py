"""One division of the videos: those to learn from, those that say when to stop, and those to measure on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clipgist.errors import UsageError, plural
from clipgist.evaluation.corpus import Corpus, Mask, Note
from clipgist.labels.annotation import TEST, TRAIN, VAL

STOP, REPORTED, UNUSED = "stop", "reported", "unused"
# Together, 70/10/20.
_REPORTED_SHARE, _STOP_SHARE = 0.2, 0.125


@dataclass(frozen=True)
class Split:
    roles: NDArray[np.object_]
    """Of each clip: train, stop, reported or unused."""
    reported_on: str
    """test or val where that split is official, and otherwise random."""

    def __getitem__(self, role: str) -> Mask:
        return np.asarray(self.roles == role)

    @property
    def learnt(self) -> Mask:
        """The clips that have a bearing on the weights."""
        return self[TRAIN] | self[STOP]

    def where(self, rows: Mask) -> Self:
        return replace(self, roles=self.roles[rows])

    def describe(self, corpus: Corpus) -> dict[str, Any]:
        counts = {role: len(set(corpus["video_id"][self[role]])) for role in (TRAIN, STOP, REPORTED)}
        return {"reported_on": self.reported_on, "videos": counts}


def official_splits(
    corpus: Corpus, splits: Mapping[str, str], report_on: str | None, note: Note
) -> dict[str, str]:
    """Of the corpus's videos, if they hold any out. A video that no file places is one to train on."""
    own = {video.video_id: splits.get(video.video_id, TRAIN) for video in corpus.videos}
    if TRAIN not in (present := set(own.values())):
        note(
            f"Every labelled video is in {' or '.join(sorted(present))}, so the official splits are not used."
        )
        own = {}
    if report_on and report_on not in own.values():
        raise UsageError(f"--report-on {report_on}: the store has no official {report_on} split with labels")
    return own if set(own.values()) - {TRAIN} else {}


def split_videos(
    corpus: Corpus, official: Mapping[str, str], seed: int, report_on: str | None = None
) -> Split:
    """What the official splits do not provide is taken at random from the training videos."""
    given = np.array([official.get(video.video_id, TRAIN) for video in corpus.videos], object)
    reported = report_on or next((name for name in (TEST, VAL) if name in given), "random")
    roles = np.where(given == TRAIN, TRAIN, np.where(given == VAL, STOP, UNUSED)).astype(object)
    roles[given == reported] = REPORTED
    spare = np.random.default_rng(seed).permutation(np.flatnonzero(roles == TRAIN))
    for role, share in ((REPORTED, _REPORTED_SHARE), (STOP, _STOP_SHARE)):
        if role not in roles:
            taken, spare = np.split(spare, [max(round(share * len(spare)), 1)])
            roles[taken] = role
    if not len(spare):
        raise UsageError(
            f"{plural(len(given), 'labelled video')} cannot be split into some to train on, some that say "
            "when to stop and some to measure on; add more"
        )
    return Split(roles[corpus.groups], reported)
