"""Splits a corpus's videos into training, validation and held-out sets."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Indices, Mask
from clipgist.errors import UsageError
from clipgist.evaluation.corpus import Corpus, Note
from clipgist.labels.annotation import TEST, TRAIN, VAL
from clipgist.messages import plural

# Model cards and results store the first two values as keys.
VALIDATION = "stop"
HELD_OUT = "reported"
UNUSED = "unused"
LEAKING = "leaking"
_LEFT_OUT_REASONS = {UNUSED: "in the test split", LEAKING: "shares footage with a held-out video"}
# They are taken one after the other, which gives 70% to train, 10% to validate and 20% to hold out.
_HELD_OUT_SHARE = 0.2
_VALIDATION_SHARE = 0.125
_PRECEDENCE = {TRAIN: 0, VAL: 1, TEST: 2}


@dataclass(frozen=True)
class Split:
    """Holds each clip's role. `split[role]` is the mask of the clips that have that role."""

    roles: NDArray[np.object_]
    """Each clip's role: `TRAIN`, `VALIDATION`, `HELD_OUT`, `UNUSED` or `LEAKING`."""
    reported_on: str
    """The source of the held-out clips: `test` or `val` for an official split, and otherwise `random`."""

    @classmethod
    def of(cls, corpus: Corpus) -> Self | None:
        """Return the split that `apply_split` put on a corpus, which holds for any selection of its clips."""
        if "role" not in corpus.clips or not len(corpus):
            return None
        return cls(corpus["role"], corpus["reported_on"][0])

    def __getitem__(self, role: str) -> Mask:
        return np.asarray(self.roles == role)

    @property
    def learnt(self) -> Mask:
        """The mask of the training and validation clips, which both have a bearing on the weights."""
        return self[TRAIN] | self[VALIDATION]

    def describe(self, corpus: Corpus) -> dict[str, Any]:
        """Return the source of the held-out videos and the number of videos in each role, as JSON."""
        counts = {role: len(set(corpus["video_id"][self[role]])) for role in (TRAIN, VALIDATION, HELD_OUT)}
        return {"reported_on": self.reported_on, "videos": counts}


def split_in_words(split: Mapping[str, Any]) -> str:
    """Put what `Split.describe` gives into a phrase."""
    reported = split["reported_on"]
    source = "drawn at random" if reported == "random" else f"the official {reported} split"
    return "{train:,} videos to train on, {stop:,} to tune on, and {reported:,} held out ({})".format(
        source, **split["videos"]
    )


def official_splits(
    corpus: Corpus, splits: Mapping[str, str], report_on: str | None, note: Note
) -> dict[str, str]:
    """Return the official split of each of the corpus's videos, or nothing if they hold none out.

    A video that no file places is one to train on.
    """
    official = {video.video_id: splits.get(video.video_id, TRAIN) for video in corpus.videos}
    if TRAIN not in (present := set(official.values())):
        note(
            f"Every labelled video is in {' or '.join(sorted(present))}, so the official splits are not used."
        )
        official = {}
    if report_on and report_on not in official.values():
        raise UsageError(f"--report-on {report_on}: the store has no official {report_on} split with labels")
    return official if set(official.values()) - {TRAIN} else {}


def split_videos(
    corpus: Corpus, official: Mapping[str, str], seed: int, report_on: str | None = None
) -> Split:
    """Split a corpus, drawing what the official splits lack from the training videos in whole groups.

    Where they divide a group, the held-out side stays whole and the rest of the group is not learnt from.
    """
    given = np.array([official.get(video.video_id, TRAIN) for video in corpus.videos], object)
    reported = report_on or next((name for name in (TEST, VAL) if name in given), "random")
    roles = np.where(given == TRAIN, TRAIN, np.where(given == VAL, VALIDATION, UNUSED)).astype(object)
    groups = corpus.video_footage
    ranks = np.array([_PRECEDENCE[name] for name in given])
    highest = np.zeros(groups.max() + 1, int)
    np.maximum.at(highest, groups, ranks)
    roles[ranks < highest[groups]] = LEAKING
    roles[given == reported] = HELD_OUT
    spare = np.random.default_rng(seed).permutation(np.unique(groups[roles == TRAIN]))
    for role, share in ((HELD_OUT, _HELD_OUT_SHARE), (VALIDATION, _VALIDATION_SHARE)):
        if role not in roles:
            taken, spare = np.split(spare, [max(round(share * len(spare)), 1)])
            roles[np.isin(groups, taken)] = role
    if not len(spare):
        raise UsageError(_why_unsplittable(roles, groups))
    return Split(roles[corpus.groups], reported)


def apply_split(corpus: Corpus, split: Split) -> tuple[Corpus, dict[str, int]]:
    """Keep the clips that have a part in the split, with their roles, and count the others by reason."""
    columns = {"role": split.roles, "reported_on": np.full(len(corpus), split.reported_on, object)}
    left_out = Counter(_LEFT_OUT_REASONS[role] for role in split.roles if role in _LEFT_OUT_REASONS)
    kept = replace(corpus, clips=corpus.clips | columns).where(split.learnt | split[HELD_OUT])
    return kept, dict(left_out)


def _why_unsplittable(roles: NDArray[np.object_], groups: Indices) -> str:
    if leaking := int((roles == LEAKING).sum()):
        return (
            f"the official splits put footage of their held-out videos in {plural(leaking, 'other video')}, "
            "and without those too few are left to train on. `clipgist duplicates` lists the pairs; "
            "put each pair in one split"
        )
    videos = plural(len(roles), "labelled video")
    if (count := len(np.unique(groups))) < len(roles):
        videos += f", which share footage and so make {plural(count, 'group')},"
    return f"{videos} cannot be split into a training set, a validation set and a held-out set; add more"
