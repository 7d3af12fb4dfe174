"""The main job: videos in, a store out."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from clipgist import storage
from clipgist.errors import UsageError
from clipgist.features import networks
from clipgist.features.work import GIST, Recipe
from clipgist.inputs.blacklist import read_blacklist
from clipgist.inputs.identity import apply_blacklist, check_lasting, identify
from clipgist.inputs.sources import Found, find_files
from clipgist.pipeline.choices import choose
from clipgist.pipeline.rounds import Rounds
from clipgist.pipeline.small import is_private
from clipgist.pipeline.survey import estimate
from clipgist.progress import Progress
from clipgist.settings.base import PathLike
from clipgist.settings.extract import ExtractSettings
from clipgist.store.card import card_for
from clipgist.store.labelling import attach, describe
from clipgist.store.ledger import Ledger
from clipgist.store.status import Problem
from clipgist.store.variants import name_variants
from clipgist.store.writer import Writer, open_writer
from clipgist.video.spans import Span


@dataclass(frozen=True)
class Summary:
    """How a run went. The counts are of the files that it was given."""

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


def extract(
    sources: PathLike | Sequence[PathLike] | None = None,
    out: PathLike | None = None,
    *,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Summary:
    """Compute whatever the store `out` lacks for the videos in `sources`.

    The settings are those of `clipgist extract`, as in `windows=[1, "full"], clip_seconds=4`, and they
    override a TOML file given as `config`. A bad file does not raise: it is in the summary's `problems`.
    """
    began = time.monotonic()
    chosen = ExtractSettings.load(config, sources=sources, out=out, **settings)
    location = storage.absolute(chosen.out)
    check_lasting(location)
    with Progress(shown=progress) as display, ExitStack() as connection:
        display.stage("Looking for videos")
        listing = find_files(chosen.sources, store=location)
        if listing.left_out:
            display.note(
                f"Left out {listing.left_out:,} images, sidecars or unfinished downloads among the videos. "
                "To include such a file, give it alone or in a manifest."
            )
        blacklist = read_blacklist(chosen.blacklist) if chosen.blacklist else None
        found = list(listing.files.values())
        if chosen.trim_seconds and any(file.placement and file.placement.start is not None for file in found):
            raise UsageError(
                "--trim-seconds cannot apply to ready-cut clips, which do not say where their video ends; "
                "use --blacklist, or leave those clips out of the manifest"
            )
        display.stage("Choosing the networks")
        variants, route = choose(chosen, location, cache(partial(_has_gpus, chosen.address, connection)))
        with open_writer(location, card_for(chosen), display.note) as writer:
            recipe = Recipe.of(chosen, name_variants(writer, variants, display.note), route)
            display.stage("Reading the store")
            ledger, files = _open_ledger(chosen, recipe, writer, found, blacklist, display)
            _finish_files(chosen, ledger, files, display)
            display.stage("Reading the labels")
            labelled = attach(writer)
        for line in describe(labelled) if labelled.clips or labelled.mismatched or labelled.errors else ():
            display.note(line)
        if chosen.trim_seconds and (empty := ledger.files_without_clips()):
            display.note(f"{empty:,} videos have no clip left after --trim-seconds {chosen.trim_seconds:g}.")
    problems = ledger.problems()
    return Summary(
        out=location,
        files=len(found),
        clips=ledger.stored_clips(),
        new_clips=ledger.new_clips,
        problems=problems,
        ok=len(problems) <= chosen.max_failures,
        seconds=time.monotonic() - began,
        features=[GIST] * chosen.wants(GIST) + list(recipe.variants),
    )


def _has_gpus(address: str | None, connection: ExitStack) -> bool:
    if is_private(address):
        return networks.has_gpu()
    from clipgist.pipeline import cluster
    from clipgist.pipeline.capacity import capacity

    connection.enter_context(cluster.connect(address))
    return capacity().gpus >= 1


def _open_ledger(
    settings: ExtractSettings,
    recipe: Recipe,
    writer: Writer,
    found: Sequence[Found],
    blacklist: dict[str, list[Span]] | None,
    display: Progress,
) -> tuple[Ledger, dict[str, Found]]:
    """The ledger, and the files that it does not have in full."""
    known = writer.store.inputs()
    files = identify(found, known)
    if blacklist is not None:
        files, unused = apply_blacklist(files, blacklist)
        if unused:
            names = ", ".join(sorted(unused)[:5])
            display.note(
                f"{settings.blacklist} names {len(unused):,} videos that are not among the sources: {names}"
            )
    ledger = Ledger(writer, recipe, known, files)
    if ledger.dropped_clips:
        display.note(f"Removed {ledger.dropped_clips:,} stored clips that are now blacklisted.")
    pairs = zip(files, found, strict=True)
    return ledger, {file.file_id: listed for file, listed in pairs if file.file_id in ledger.unfinished}


def _finish_files(
    settings: ExtractSettings, ledger: Ledger, files: dict[str, Found], display: Progress
) -> None:
    """Ray is started only if a file can be opened."""
    display.stage("Opening the videos")
    estimates, failures = estimate(files, stall_seconds=settings.stall_seconds)
    for file_id, reason in failures.items():
        ledger.fail(file_id, reason)
    ledger.commit()
    if not ledger.unfinished:
        return
    recipe = ledger.needed()
    if is_private(settings.address):  # A cluster's workers fetch their own.
        networks.fetch(recipe, display.stage)
    Rounds(settings, recipe, ledger, files, estimates, display).run()
