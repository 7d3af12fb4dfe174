"""`clipgist demo`."""

from pathlib import Path
from typing import Annotated

import typer

from clipgist.cli.extract import extract
from clipgist.cli.output import say, show
from clipgist.errors import UsageError, cause

_WALKS, _SECONDS, _WINDOWS = 3, 30, ("1", "10", "full")


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to put it all.")] = Path("demo"),
) -> None:
    """Generate a few short walks, extract their features, and show what was made."""
    from clipgist.reports.sheet import contact_sheet
    from clipgist.store.reader import open_store
    from clipgist.video.walk import write_walk

    walks = [out / "videos" / f"walk-{number}.mp4" for number in range(1, _WALKS + 1)]
    try:
        for seed, walk in enumerate(walks):
            if not walk.exists():
                say(f"Drawing {walk}", err=True)
                write_walk(walk, seconds=_SECONDS, seed=seed)
    except OSError as error:
        raise UsageError(f"cannot write to {out}: {cause(error)}") from error
    extract(sources=walks, out=out / "store", windows=_WINDOWS, save_images=True)
    store, sheet = open_store(out / "store"), out / "averages.png"
    sheet.write_bytes(contact_sheet(store, [(walk.stem, 1) for walk in walks], _WINDOWS))
    gist = store.gist()
    show({"Picture": f"{sheet}: one clip of each walk, averaged over {', '.join(_WINDOWS)} frames"})
    say(f"\nThe first of {gist.num_rows} rows in {out / 'store' / 'gist'}:")
    for row in gist.slice(0, 6).to_pylist():
        values = " ".join(f"{value:.2f}" for value in row["features"][:6])
        say(f"  {row['clip_id']:<14} W={row['window']:<5} {row['frame_count']:>3} frames  [{values} ...]")
    say("\nFor your own videos: clipgist extract FOLDER --out STORE")
