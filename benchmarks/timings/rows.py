"""Lists what is timed: each feature, through each interface that has it."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import clipgist
from benchmarks.timings import floors
from benchmarks.timings.floors import QUERY, reel_seconds
from benchmarks.timings.inputs import LARGE, SIZES, SMALL, Inputs
from benchmarks.timings.interfaces import (
    COMMAND,
    HTTP,
    JOB,
    PAGE,
    PYTHON,
    RAY_JOB,
    Work,
    command,
    drop,
    job,
    post,
    submit,
)
from benchmarks.timings.servers import Servers
from clipgist import storage
from clipgist.settings.builtin import HIGHLIGHTS, MEMORABILITY

_EXAMPLE_CLIP = "v00@0"


class Row(NamedTuple):
    feature: str
    source: Callable[[str], Path]
    """Gives the input of a size."""
    floor: Callable[[str], None]
    interface: str
    prepare: Callable[[Path], Work]
    """Takes the input, does what is not to be timed, and gives the rest."""
    sizes: tuple[str, ...] = SIZES


def scoring(inputs: Inputs, servers: Servers) -> Iterator[Row]:
    def three_ways(
        row: Callable[..., Row], action: str, name: str, model: Callable, **query: str
    ) -> list[Row]:
        options = [f"--query={text}" for text in query.values()]
        if action == "attention":
            options += ["--out", partial(inputs.new, ".json")]
        return [
            row(COMMAND, lambda video: command(action, video, "--model", model(), *options)),
            row(PYTHON, lambda video: partial(getattr(clipgist.load_model(model()), action), video, **query)),
            row(HTTP, lambda video: post(servers.service(), video, f"/v1/{action}", model=name, **query)),
        ]

    def cut(video: Path) -> Work:
        model = clipgist.load_model(HIGHLIGHTS)
        options = {"model": model, "seconds": reel_seconds(video), "progress": False}

        def run() -> None:
            reels = clipgist.highlights(video, inputs.new(), **options)
            assert len(reels.to_pandas()), "this footage has no highlights; give another video"

        return run

    row = partial(Row, "`score`", inputs.video, floors.embed)
    yield from three_ways(row, "score", HIGHLIGHTS, lambda: HIGHLIGHTS)
    yield row(JOB, lambda video: job(servers.service(), video, "result.json"))
    yield row(PAGE, lambda video: drop(servers.browser(), servers.service(), video), (SMALL,))
    row = partial(Row, "`score` with a query", inputs.video, floors.query)
    yield from three_ways(row, "score", HIGHLIGHTS, lambda: HIGHLIGHTS, query=QUERY)
    row = partial(Row, "`score` for memorability", inputs.video, floors.embed)
    yield from three_ways(row, "score", MEMORABILITY, lambda: MEMORABILITY)
    row = partial(Row, "`attention`", inputs.video, floors.embed)
    yield from three_ways(row, "attention", HIGHLIGHTS, lambda: HIGHLIGHTS)
    row = partial(Row, "`highlights`", inputs.video, floors.reel)
    yield row(
        COMMAND,
        lambda video: command("highlights", video, "--out", inputs.new, "--seconds", reel_seconds(video)),
    )
    yield row(PYTHON, cut)
    yield row(JOB, lambda video: job(servers.service(), video, "reel.mp4", seconds=reel_seconds(video)))
    row = partial(Row, "`score` by ridge on gist", inputs.vp9, floors.gist)
    yield from three_ways(row, "score", "ridge", inputs.ridge)
    row = partial(Row, "`score` by a network", inputs.video, floors.frames)
    yield from three_ways(row, "score", "network", inputs.network)


def extracting(inputs: Inputs, servers: Servers) -> Iterator[Row]:
    def two_ways(row: Callable[..., Row], feature: str, **settings: int) -> list[Row]:
        options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        extract = partial(clipgist.extract, features=feature, progress=False, **settings)
        return [
            row(
                COMMAND,
                lambda video: command("extract", video, "--out", inputs.new, "--features", feature, *options),
            ),
            row(PYTHON, lambda video: lambda: extract(video, inputs.new())),
        ]

    def in_a_bucket(video: Path) -> Work:
        bucket = servers.bucket()
        storage.put(source := f"{bucket}/{video.name}", video.read_bytes(), staging="")
        return command("extract", source, "--out", lambda: f"{bucket}/{inputs.new().name}")

    yield from two_ways(partial(Row, "`extract` embed", inputs.video, floors.embed), "embed")
    row = partial(Row, "`extract` frames", inputs.video, floors.frames)
    yield from two_ways(row, "frames", frames_per_clip=floors.SEGMENTS)
    yield from two_ways(partial(Row, "`extract` gist", inputs.vp9, floors.gist), "gist")
    yield Row("`extract` gist, S3 to S3", inputs.vp9, floors.gist, COMMAND, in_a_bucket)
    row = partial(Row, "`extract` gist, many files", inputs.files, floors.gist)
    yield row(COMMAND, lambda folder: command("extract", folder, "--out", inputs.new), (LARGE,))


def on_a_cluster(inputs: Inputs, servers: Servers) -> Iterator[Row]:
    row = partial(Row, "`extract` gist", inputs.vp9, floors.gist, RAY_JOB)
    yield row(
        lambda video: submit(servers.cluster(), "jobs/extract.py", video, "--out", inputs.new), (LARGE,)
    )


def on_stores(inputs: Inputs, _: Servers) -> Iterator[Row]:
    def export_for(store: Path) -> Path:
        """Write a copy of the store's labels as one table, the way that a user gives them."""
        clips = clipgist.load_dataset(store, features="embed", target="heat").to_pandas()
        table = clips[["video_id", "start_s", "end_s", "heat"]]
        table.set_axis(["video_id", "start", "end", "value"], axis=1).to_csv(
            path := inputs.new(".csv"), index=False
        )
        return path

    row = partial(Row, "`train`", inputs.store, floors.train)
    yield row(COMMAND, lambda store: command("train", store, "--out", inputs.new))
    yield row(PYTHON, lambda store: lambda: clipgist.train(store, inputs.new(), progress=False))
    row = partial(Row, "`train` a network", inputs.grids, floors.fit)
    options = "--out", inputs.new, "--kind=attention", f"--epochs={floors.EPOCHS}"
    yield row(COMMAND, lambda store: command("train", store, *options))
    row = partial(Row, "`predict`", inputs.store, floors.multiply)
    yield row(COMMAND, lambda store: command("predict", store, "--out", partial(inputs.new, ".parquet")))
    yield row(PYTHON, lambda store: partial(clipgist.predict, store))
    row = partial(Row, "`compare`", inputs.store, floors.multiply)
    yield row(COMMAND, lambda store: command("compare", store, inputs.trained(), HIGHLIGHTS))
    yield row(PYTHON, lambda store: partial(clipgist.compare, store, inputs.trained(), HIGHLIGHTS))
    row = partial(Row, "`search` by text", inputs.store, floors.search)
    yield row(COMMAND, lambda store: command("search", store, QUERY))
    yield row(PYTHON, lambda store: partial(clipgist.search, store, QUERY))
    row = partial(Row, "`search` by example", inputs.store, floors.multiply)
    yield row(COMMAND, lambda store: command("search", store, "--like", _EXAMPLE_CLIP))
    yield row(PYTHON, lambda store: partial(clipgist.search, store, like=_EXAMPLE_CLIP))
    yield Row("`status`", inputs.store, floors.keys, COMMAND, partial(command, "status"))
    row = partial(Row, "`labels`", inputs.store, floors.keys)
    yield row(COMMAND, lambda store: command("labels", store, export_for(store)))
    yield row(PYTHON, lambda store: partial(clipgist.add_labels, store, export_for(store)))


# A group's servers stop before the next group starts, so that they take no time from it.
GROUPS = (scoring, extracting, on_a_cluster, on_stores)
