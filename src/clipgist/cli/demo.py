"""Implements the `clipgist demo` command."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from clipgist.cli.attention import attention
from clipgist.cli.extract import extract
from clipgist.cli.options import ForceOption
from clipgist.cli.output import say, show
from clipgist.cli.score import score
from clipgist.cli.study import study
from clipgist.cli.train import train
from clipgist.errors import UsageError
from clipgist.messages import strerror

_WALKS = 6
_WINDOWS = ("1", "10", "full")


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to put it all.")] = Path("demo"),
    force: ForceOption = False,
) -> None:
    """Draw a few walks with invented labels; then extract, study, train and score."""
    from clipgist.cli.demo_folder import check_model, check_store, check_study, walks_to_draw
    from clipgist.reports.contact_sheet import contact_sheet
    from clipgist.store.output_kinds import ATTENTION, CONTACT_SHEET
    from clipgist.store.outputs import claim_file
    from clipgist.store.reader import open_store

    out = out.expanduser()
    new_walk = out / "new-walk.mp4"
    store = out / "store"
    model = out / "model"
    walks = [out / "videos" / f"walk-{number}.mp4" for number in range(1, _WALKS + 1)]
    check_store(store, walks)
    check_model(model, walks, force=force)
    check_study(out / "study", walks, force=force)
    sheet = claim_file(out / "averages.png", CONTACT_SHEET, force=force)
    claim_file(out / "attention.png", ATTENTION, force=force)
    seeds = walks_to_draw([*walks, new_walk], force=force)
    _step(f"Drawing {_WALKS + 1} walks. Their labels are invented: they rise where there are trees.")
    _draw(seeds)
    _step(f"clipgist extract {out / 'videos'} --out {store} --windows {','.join(_WINDOWS)} --save-images")
    extract(sources=walks, out=store, windows=_WINDOWS, save_images=True)
    sheet.write(contact_sheet(open_store(store), [(walk.stem, 1) for walk in walks[:3]], _WINDOWS))
    show({"Picture": f"{out / 'averages.png'}: three clips, averaged over {', '.join(_WINDOWS)} frames"})
    _step(f"clipgist study {store} --out {out / 'study'}")
    study(store=store, out=out / "study", force=force)
    _step(f"clipgist train {store} --out {model}")
    train(store=store, out=model, force=force)
    _step(f"clipgist score {new_walk} --model {model}")
    score([str(new_walk)], model=str(model))
    _step(f"clipgist attention {new_walk} --model {model} --out {out / 'attention.png'}")
    attention(str(new_walk), model=str(model), out=str(out / "attention.png"), force=force)


def _step(text: str) -> None:
    say(f"\n== {text}", err=True)


def _draw(seeds: dict[Path, int]) -> None:
    from clipgist.synthetic.labelled_video import write_invented_walk

    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(write_invented_walk, seeds, seeds.values()))
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {strerror(error)}") from error
