"""Implements the `clipgist sample` command."""

import tempfile
from pathlib import Path
from typing import Annotated, Literal

import typer

from clipgist.cli.output import say
from clipgist.errors import UsageError
from clipgist.messages import strerror

_ABOUT = "ABOUT.txt"


def sample(
    name: Annotated[
        Literal["video", "audience", "replays"],
        typer.Argument(
            metavar="NAME",
            help="video is one slide show. audience is drawn walks with retention exports, "
            "and replays is drawn walks with most-replayed curves.",
        ),
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new or empty local folder.")],
) -> None:
    """Draw a little sample data, to try the other commands on."""
    from clipgist.store.outputs import claim_folder
    from clipgist.synthetic.samples import SAMPLES

    if "://" in out:
        raise UsageError(f"--out {out} is not a local folder; draw the sample here, and then upload it")
    folder = Path(claim_folder(out))
    chosen = SAMPLES[name]
    about = folder / _ABOUT
    try:
        if about.is_file() and about.read_bytes().strip() == chosen.about.encode():
            say(f"{out} already holds this sample, and is left as it is.")
            return
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"--out {out} holds other files; name a new or empty folder")
        folder.mkdir(parents=True, exist_ok=True)
        # A run that is interrupted leaves the folder empty, so that it can be run again.
        with tempfile.TemporaryDirectory(prefix=".drawing-", dir=folder) as draft:
            chosen.write(Path(draft))
            for path in list(Path(draft).iterdir()):
                path.rename(folder / path.name)
        about.write_text(f"{chosen.about}\n")
    except OSError as error:
        raise UsageError(f"cannot write the sample to {out}: {strerror(error)}") from error
    say(f"The sample is in {out}.\n{chosen.about}")
