"""Implements `extract`, which turns videos into a store of features."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from clipgist import storage
from clipgist.encoders import networks
from clipgist.errors import UsageError
from clipgist.extraction.encoding import download_weights
from clipgist.extraction.outcome import FAILED, OK
from clipgist.extraction.spec import ExtractionSpec
from clipgist.features.base import FeatureRequest
from clipgist.features.registry import choose_features, read_features, requested_kinds
from clipgist.inputs.blacklist import read_blacklist
from clipgist.inputs.causes import why_missing
from clipgist.inputs.identity import InputFile, check_lasting, identify, source_of
from clipgist.inputs.sources import ListedFile, find_files
from clipgist.inputs.upgrade import add_digests
from clipgist.messages import abbreviate_list, plural
from clipgist.pipeline.address import is_private
from clipgist.pipeline.hashing import read_digests
from clipgist.pipeline.probe import estimate
from clipgist.pipeline.rounds import Rounds
from clipgist.pipeline.stage_times import StageClock, StageTime
from clipgist.progress import Progress
from clipgist.results import ShortRepr
from clipgist.settings.base import PathLike, TableLike
from clipgist.settings.extract import ExtractSettings
from clipgist.settings.signatures import keywords_from
from clipgist.store.blacklist import describe_overruns, mark_blacklisted
from clipgist.store.card import card_for, read_card, with_stored_clips
from clipgist.store.digests import with_digests
from clipgist.store.labelling import attach, describe
from clipgist.store.ledger import Ledger
from clipgist.store.reader import Store
from clipgist.store.status import Problem
from clipgist.store.variants import name_variants
from clipgist.store.writer import Writer, open_writer


@dataclass(frozen=True, repr=False)
class Summary(ShortRepr):
    """Says how a run went. The counts are of the files that it was given, less the copies among them."""

    out: str
    files: int
    clips: int
    new_clips: int
    """Clips that this run worked on."""
    problems: list[Problem]
    """Files that are partial or failed."""
    ok: bool
    """Whether there are no more problems than `max_failures`."""
    seconds: float
    features: list[str]
    """The tables that hold what was asked for, such as `gist` and `keywords.2`."""
    stages: dict[str, StageTime]
    """The time of `start-up`, and of `decoding`, `encoding`, `keywords` and `writing` if they worked."""
    advice: str
    """A sentence on what hardware would make the run shorter."""


@keywords_from(ExtractSettings)
def extract(
    sources: TableLike | Sequence[TableLike] | None = None,
    out: PathLike | None = None,
    *,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Summary:
    """Compute whatever the store `out` lacks for the videos in `sources`.

    A bad file does not raise: it is in the summary's `problems`. The other keywords are the options of
    `clipgist extract`, as in `windows=[1, "full"], clip_seconds=4`.

    Args:
        sources: Files, folders, globs, s3:// or gs:// prefixes, and manifests, which may be DataFrames.
        out: The store to make or add to.
        config: A TOML file of settings, which the other arguments override.
        progress: Whether to show progress on standard error.
    """
    clock = StageClock()
    chosen = ExtractSettings.load(config, sources=sources, out=out, **settings)
    requested_kinds(chosen)  # A mistyped name is refused before any file is read.
    location = storage.absolute(chosen.out)
    check_lasting(location)
    chosen = with_stored_clips(chosen, location)
    with Progress(shown=progress) as display, ExitStack() as connection:
        display.stage("Looking for videos")
        listing = find_files(chosen.sources, store=location, is_known=_has_been_read(location))
        if listing.left_out:
            display.note(
                f"Left out {listing.left_out:,} images, sidecars or leftovers of downloads among the videos. "
                "To include such a file, give it alone or in a manifest."
            )
        blacklist = read_blacklist(chosen.blacklist) if chosen.blacklist else None
        listed_files = list(listing.files.values())
        if chosen.trim_seconds and any(
            file.placement and file.placement.start is not None for file in listed_files
        ):
            raise UsageError(
                "--trim-seconds cannot apply to ready-cut clips, which do not say where their video ends; "
                "use --blacklist, or leave those clips out of the manifest"
            )
        display.stage("Choosing the networks")
        stored = list(read_features(card["features"]).values()) if (card := read_card(location)) else []
        has_gpus = cache(partial(_has_gpus, chosen.address, connection))
        features = choose_features(FeatureRequest(chosen, has_gpus, stored))
        if chosen.preset == "paper" and not any(feature.route for feature in features.values()):
            display.note(_without_keywords(chosen))
        with open_writer(location, card_for(chosen), display.note) as writer:
            spec = ExtractionSpec.of(chosen, name_variants(writer, features, display.note))
            display.stage("Reading the new files")
            listed_files = with_digests(
                writer, listed_files, partial(read_digests, address=chosen.address), display.stage
            )
            display.stage("Reading the store")
            known, files = _identify(writer, listed_files, display)
            files = mark_blacklisted(writer, known, files, blacklist, display.note)
            by_source = {source_of(file): file for file in listed_files}
            listed = {file.file_id: by_source[file.source] for file in files}
            sounds = {file_id: file.sound for file_id, file in listed.items() if file.sound}
            ledger = Ledger(writer, spec, known, files, sounds)
            for line in ledger.changes.describe():
                display.note(line)
            unfinished = {file_id: listed[file_id] for file_id in ledger.unfinished}
            _finish_files(chosen, ledger, unfinished, display, clock)
            display.stage("Reading the labels")
            labelled = attach(writer)
        for line in describe_overruns(files, writer.store):
            display.note(line)
        for line in describe(labelled) if labelled.clips or labelled.mismatched or labelled.errors else ():
            display.note(line)
        if chosen.trim_seconds and (empty := ledger.files_without_clips()):
            display.note(f"{empty:,} videos have no clip left after --trim-seconds {chosen.trim_seconds:g}.")
    problems = ledger.problems()
    problems += _unreadable(files, listed, {problem.source for problem in problems})
    stages = clock.stages()
    return Summary(
        out=location,
        files=len(files),
        clips=ledger.stored_clips(),
        new_clips=ledger.new_clips,
        problems=problems,
        ok=len(problems) <= chosen.max_failures,
        seconds=clock.elapsed,
        features=list(spec.features),
        stages=stages,
        advice=clock.advice(),
    )


def _has_gpus(address: str | None, connection: ExitStack) -> bool:
    if is_private(address):
        return networks.has_gpu()
    from clipgist.pipeline import cluster
    from clipgist.pipeline.capacity import capacity

    connection.enter_context(cluster.connect(address))
    return capacity().gpus >= 1


def _without_keywords(settings: ExtractSettings) -> str:
    """Say that the paper's preset is running without the paper's keywords, and how to get them."""
    start = "This run makes no keywords, which the paper also uses."
    if "auto" in settings.features:
        return f"{start} There is no GPU here: name a server of Llava-OneVision with --keywords-url."
    return (
        f"{start} To make them, give --features {','.join([*settings.features, 'keywords'])}, "
        "on a machine with a GPU or with --keywords-url naming a server of Llava-OneVision."
    )


def _has_been_read(store: str) -> Callable[[str], bool]:
    """Return a test of whether the store has read a file as a video. The store is opened on first use."""

    @cache
    def sources() -> set[str]:
        rows = Store(store, card).video_rows(["source", "status"]) if (card := read_card(store)) else ()
        return {row["source"] for row in rows if row["status"] != FAILED}

    return lambda location: location in sources()


def _identify(
    writer: Writer, listed: Sequence[ListedFile], display: Progress
) -> tuple[list[InputFile], list[InputFile]]:
    """Return the files that the store knows, and this run's."""
    stored = writer.store.inputs()
    rows = writer.store.video_rows(["file_id", "status"])
    damaged = {row["file_id"]: row["status"] for row in rows if row["status"] != OK}
    known, trusted = add_digests(stored, listed, damaged)
    if known != stored:
        writer.put_inputs(known)
    if trusted:
        display.note(
            f"This store had no digests yet. It takes {plural(len(trusted), 'file')} with a new modification "
            f"time for unchanged, by size and a sample: {abbreviate_list(trusted)}. If one was edited "
            "in place, take it out with `clipgist remove` and run this again."
        )
    files = identify(listed, known, {file_id for file_id, status in damaged.items() if status == FAILED})
    if len(files) < len(listed):
        copies = sorted({source_of(file) for file in listed} - {file.source for file in files})
        display.note(
            f"Left out {plural(len(copies), 'exact duplicate')} of other sources: {abbreviate_list(copies)}."
        )
    return known, files


def _unreadable(
    files: Sequence[InputFile], listed: Mapping[str, ListedFile], reported: set[str]
) -> list[Problem]:
    """Return the stored files that are there, but could not be read to see whether they changed."""
    unreadable = "the file could not be read to see whether it has changed; its stored rows are kept"
    empty = "the file is now empty; its stored rows are kept until it is copied or downloaded again"
    return [
        Problem(file.source, FAILED, unreadable if listed[file.file_id].size else empty)
        for file in files
        if file.size and listed[file.file_id].fingerprint and not listed[file.file_id].digest
        if file.source not in reported
    ]


def _finish_files(
    settings: ExtractSettings,
    ledger: Ledger,
    files: dict[str, ListedFile],
    display: Progress,
    clock: StageClock,
) -> None:
    """Ray is started only if a file can be opened."""
    display.stage("Opening the videos")
    estimates, failures = estimate(files, stall_seconds=settings.stall_seconds)
    for file_id, reason in failures.items():
        ledger.fail(file_id, reason if files[file_id].fingerprint else why_missing(files[file_id].location))
    ledger.commit()
    if not ledger.unfinished:
        return
    spec = ledger.needed()
    if is_private(settings.address):  # A cluster's workers fetch their own.
        download_weights(spec, display.stage)
    Rounds(settings, spec, ledger, files, estimates, display, clock).run()
