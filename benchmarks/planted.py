"""Whether the networks learn a ball planted in real footage, by their default settings, and look at it."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

import clipgist
from tools.isolation import isolated
from tools.planted import Ball, attention_shares, footage, write_planted

SEEDS = (0, 1, 2)
SMALL_VIVIT = {"kind": "vivit", "size": 64, "width": 64, "heads": 4, "blocks": 2}


def prepare(folder: Path, videos: list[Path], count: int) -> list[Ball]:
    if not (listed := folder / "balls.json").exists():
        listed.write_text(json.dumps(write_planted(folder, count, footage(videos))))
    clipgist.extract(folder / "videos", folder / "store", features="gist,frames")
    clipgist.add_labels(folder / "store", [folder / "memento.json", folder / "responses.csv"])
    return [Ball(*fields) for fields in json.loads(listed.read_text())]


def fit(folder: Path, name: str, **settings: object):
    return clipgist.train(folder / "store", folder / name, cache=folder / "cache", progress=False, **settings)


def spearman(model) -> str:
    held = model.card.held_out
    low, high = held["intervals"]["spearman"]
    return f"Spearman {held['spearman']:.3f} ({low:.2f} to {high:.2f})"


def attention(folder: Path, balls: list[Ball], seeds: tuple[int, ...] = SEEDS) -> list[dict[str, float]]:
    found = []
    for seed in seeds:
        model = fit(folder, f"attention-{seed}", kind="attention", target="memorability", seed=seed)
        seen = {video.video_id for video in model.card.seen}
        shares = attention_shares(model, folder, [ball for ball in balls if Path(ball.name).stem not in seen])
        ridge = model.card.held_out["baselines"]["ridge"]["spearman"]
        times = ", ".join(f"{name} {share:.1f}x" for name, share in shares.items())
        print(
            f"attention, seed {seed}: {spearman(model)}, ridge {ridge:.3f}; of uniform: {times}", flush=True
        )
        found.append(shares | {"spearman": model.card.held_out["spearman"]})
    return found


def shuffled(folder: Path, balls: list[Ball]) -> float:
    scores = np.random.default_rng(0).permutation([ball.score for ball in balls])
    rows = [f"{ball.name},{score}" for ball, score in zip(balls, scores, strict=True)]
    (folder / "shuffled.csv").write_text("\n".join(["file,score", *rows]))
    clipgist.add_labels(folder / "store", folder / "shuffled.csv")
    model = fit(folder, "shuffled", kind="attention", target="score")
    print(f"attention, labels shuffled: {spearman(model)}", flush=True)
    return model.card.held_out["spearman"]


def moments(folder: Path) -> dict[str, list[float]]:
    found = {"multi": [], "random": []}
    for seed in SEEDS:
        for selection in found:
            settings = SMALL_VIVIT | {"target": "memorability", "selection": selection, "seed": seed}
            model = fit(folder, f"vivit-{selection}-{seed}", **settings)
            print(f"vivit, {selection}, seed {seed}: {spearman(model)}", flush=True)
            found[selection].append(model.card.held_out["spearman"])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="*", type=Path, help="real footage; without any, a drawn street")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--only", nargs="*", default=["attention", "shuffled", "moments"])
    parser.add_argument("--keep", type=Path, help="a folder in which the store is kept for another run")
    arguments = parser.parse_args()
    with isolated(), tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        balls = prepare(folder, sorted(arguments.videos), arguments.count)
        if "attention" in arguments.only:
            attention(folder, balls)
        if "shuffled" in arguments.only:
            shuffled(folder, balls)
        if "moments" in arguments.only:
            moments(folder)


if __name__ == "__main__":
    main()
