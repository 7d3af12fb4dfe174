"""Groups a store's videos by the footage that they share. A group is always held out whole."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from clipgist.arrays import Indices
from clipgist.evaluation.continuity import find_continuations
from clipgist.evaluation.copies import find_copies
from clipgist.evaluation.corpus import Corpus
from clipgist.evaluation.matching import Link, components, find_links, typical_distance
from clipgist.evaluation.overlaps import find_overlaps
from clipgist.evaluation.signatures import Signatures, comparable_pathways, read_signatures
from clipgist.evaluation.tracks import Tracks, read_tracks
from clipgist.extraction.spec import CLIPS
from clipgist.features.base import Similarity
from clipgist.messages import plural
from clipgist.store.reader import Store
from clipgist.store.vectors import Vectors

# Other features and users' own vectors have no known scale, so only near equality counts.
_OTHER_LIMITS = Similarity(same=0.0005, close=0.01, alike=0.02)
# Where videos look alike and have fingerprints, clips match within this share of the typical distance.
_LOOK_ALIKE_SHARE = 0.2


class Footage:
    """Compares all of a store's videos, since one without labels can be what joins two with them.

    Videos are numbered by their place in `video_ids`. `cosine` replaces the rules by which they match.
    """

    def __init__(self, store: Store, cosine: float | None = None, *, vectors: Vectors | None = None) -> None:
        self._vectors = vectors or Vectors(store)
        self._store = store
        self._cosine = cosine
        self._clips = store.table(CLIPS, ["video_id", "clip_id", "dark", "covered"])
        ids = self._clips["video_id"].to_pylist()
        self.video_ids: list[str] = list(dict.fromkeys(ids))
        self.numbers = {video_id: number for number, video_id in enumerate(self.video_ids)}
        self._clip_videos = np.array([self.numbers[video_id] for video_id in ids], np.intp)
        self._signatures: dict[str, Signatures] = {}

    def signatures(self, pathway: str) -> Signatures:
        """Return the signatures of the clips in one pathway. They are read once."""
        if pathway not in self._signatures:
            self._signatures[pathway] = read_signatures(
                self._vectors, pathway, self._clips, self._clip_videos
            )
        return self._signatures[pathway]

    @cached_property
    def tracks(self) -> Tracks:
        """The fingerprints of the videos that have them. Older stores have none."""
        return read_tracks(self._store, self.numbers)

    @cached_property
    def pathways(self) -> list[str]:
        """The pathways that are compared: the best one, and each further one that has more videos."""
        chosen = []
        lacking = np.ones(len(self.video_ids), bool)
        for pathway in comparable_pathways(self._store):
            if not lacking.any():
                break
            videos = self._clip_videos[self._vectors.have([pathway], self._clips["clip_id"].to_pylist())]
            if lacking[videos].any() and (self._similarity(pathway) or len(self.signatures(pathway).videos)):
                chosen.append(pathway)
                lacking[videos] = False
        return chosen

    @property
    def compares_pictures(self) -> bool:
        """Whether any compared pathway has known limits of similarity, as gist and frames do."""
        return any(self._similarity(pathway) for pathway in self.pathways)

    @cached_property
    def links(self) -> list[Link]:
        """The pairs of videos that are the same files, or whose clips or fingerprints match."""
        links = [*self._identical_files, *chain.from_iterable(self._pathway_links.values())]
        if self._cosine is not None:
            return links
        return _with_fingerprint_links(links, self.tracks, len(self.video_ids))

    @cached_property
    def groups(self) -> dict[str, int]:
        """The number of each video's group, by video id."""
        return dict(zip(self.video_ids, _join(len(self.video_ids), self.links).tolist(), strict=True))

    def grouped(self, corpus: Corpus) -> Corpus:
        """Give each clip of a corpus the group of its video."""
        groups = np.array([self.groups[video_id] for video_id in corpus["video_id"]], np.intp)
        return replace(corpus, clips=corpus.clips | {"footage": groups})

    def describe(self, corpus: Corpus) -> dict[str, Any]:
        """Count a grouped corpus's videos that share footage and their groups, and say so in a sentence."""
        sizes = np.bincount(corpus.video_footage)
        videos = int(sizes[sizes > 1].sum())
        groups = int((sizes > 1).sum())
        statement = "No two videos were found to share footage."
        if groups:
            statement = (
                f"{videos:,} of the {sizes.sum():,} videos share footage, and were kept together "
                f"in {plural(groups, 'group')}."
            )
        if lacking := len(self.video_ids) - len(np.unique(self.tracks.videos)):
            statement += self._coverage_warning(lacking)
        compared = [*self.pathways, "fingerprints"] if len(self.tracks.videos) else self.pathways
        return {"videos": videos, "groups": groups, "compared": compared, "statement": statement}

    def _coverage_warning(self, lacking: int) -> str:
        """Say what may have been missed among `lacking` videos that were stored without fingerprints."""
        if not self.compares_pictures:
            compared = " and ".join(["the files", *self.pathways])
            return (
                f" The store has no gist or frames, so only {compared} were compared for "
                f"{plural(lacking, 'video')}; extract gist to compare the pictures."
            )
        if typical_distance(self.signatures(self.pathways[0])) < self._limits(self.pathways[0]).alike:
            return (
                f" Most of the videos look alike, and fingerprints are lacking for {lacking:,}, so cuts and "
                "overlaps among them can be missed; extract them into a new store to find those."
            )
        return ""

    def groups_with(self, outside: Mapping[str, Signatures], tracks: Tracks, count: int) -> Indices:
        """Return the groups of the store's videos, and after them those of `count` videos from elsewhere.

        `outside` has their signatures, under this store's names for the pathways, and `tracks` their tracks.
        """
        if not outside and not len(tracks.videos):
            return _join(len(self.video_ids) + count, self.links)
        links = list(self._identical_files)
        every_track = self.tracks.followed_by(tracks, len(self.video_ids))
        for pathway in dict.fromkeys([*self.pathways, *outside]):
            if (theirs := outside.get(pathway)) is None:
                links += self._pathway_links[pathway]
                continue
            ours = self.signatures(pathway)
            both = Signatures(
                np.concatenate([ours.values, theirs.values]),
                np.concatenate([ours.videos, theirs.videos + len(self.video_ids)]),
            )
            links += self._signature_links(pathway, both, every_track)
        return group_tracks(every_track, len(self.video_ids) + count, links)

    def _signature_links(self, pathway: str, signatures: Signatures, tracks: Tracks) -> list[Link]:
        """Link videos by their clips. Among look-alikes, loose matches are left to the fingerprints."""
        limits = self._limits(pathway)
        typical = typical_distance(signatures)
        if typical < limits.alike and np.isin(signatures.videos, tracks.videos).all():
            most = max(limits.same, _LOOK_ALIKE_SHARE * typical)
            limits = Similarity(limits.same, most, most)
        return find_links(signatures, limits)

    def _limits(self, pathway: str) -> Similarity:
        if self._cosine is not None:
            distance = 1 - self._cosine + 1e-6  # Rounding must not part equal clips.
            return Similarity(distance, distance, distance)
        return self._similarity(pathway) or _OTHER_LIMITS

    def _similarity(self, pathway: str) -> Similarity | None:
        feature = self._vectors.feature(pathway)
        return feature.similarity if feature else None

    @cached_property
    def _pathway_links(self) -> dict[str, list[Link]]:
        return {
            name: self._signature_links(name, self.signatures(name), self.tracks) for name in self.pathways
        }

    @cached_property
    def _identical_files(self) -> list[Link]:
        contents: defaultdict[int, set[str]] = defaultdict(set)
        for file in self._store.inputs():
            if (content := file.digest or file.sample) and file.video_id in self.numbers:
                contents[self.numbers[file.video_id]].add(content)
        firsts: dict[frozenset[str], int] = {}
        pairs = [(firsts.setdefault(frozenset(contents[video]), video), video) for video in sorted(contents)]
        return [Link(first, video, 1.0) for first, video in pairs if first != video]


def group_tracks(tracks: Tracks, count: int, links: Sequence[Link] = ()) -> Indices:
    """Number the groups of `count` videos, from their tracks and any links that are known already."""
    return _join(count, _with_fingerprint_links(links, tracks, count))


def _with_fingerprint_links(known: Sequence[Link], tracks: Tracks, count: int) -> list[Link]:
    links = [*known, *find_overlaps(tracks), *find_copies(tracks)]
    return links + find_continuations(tracks, _join(count, links))


def _join(count: int, links: Sequence[Link]) -> Indices:
    return components(count, [link.video for link in links], [link.other for link in links])
