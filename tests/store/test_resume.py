"""However runs are cut short, the finished store has each row once."""

import resource
import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clipgist import ClipgistError
from clipgist.extraction.spec import ChunkResult, Clip, ExtractionSpec
from clipgist.features.gist import Gist
from clipgist.inputs.identity import InputFile
from clipgist.settings.extract import ExtractSettings
from clipgist.store.card import card_for
from clipgist.store.ledger import Ledger
from clipgist.store.variants import name_variants
from clipgist.store.writer import open_writer
from clipgist.video.flags import Flags
from clipgist.video.spans import SECOND
from tests.stores import disk_full_after, rows, vectors


def results(chunk, spec, version):
    """What the pass would give. A file's length and features both tell its version."""
    duration = (5 * version + 15) * SECOND
    clips = []
    for number, outputs in chunk.missing(spec, duration).items():
        values = {"frame_count": 1, "features": np.full(2048, version, np.float32)}
        rows = {"gist": [{"window": output.part} | values for output in outputs if output.part]}
        clips.append(
            Clip(chunk.file_id, number, spec.grid.span(number), 1, Flags(False, False, False), rows=rows)
        )
    return [*clips, ChunkResult(chunk.file_id, len(clips), duration=duration)]


def run(store, versions, windows, random, *, writes=999, loss=0.0):
    """One run, with results shuffled and some lost, on a disk that fills up after `writes` writes."""
    chosen = ExtractSettings(sources="-", out="-", windows=windows)
    with (
        disk_full_after(writes),
        open_writer(str(store), card_for(chosen), print) as writer,
    ):
        spec = ExtractionSpec.of(chosen, name_variants(writer, {"gist": Gist()}, print))
        files = [InputFile(name, name, name, str(version)) for name, version in versions.items()]
        ledger = Ledger(writer, spec, writer.store.inputs(), files)
        stored = set(vectors(store))
        chunks = [ledger.chunk(name, name) for name in ledger.unfinished]
        ledger.expect(chunks)
        items = [item for chunk in chunks for item in results(chunk, spec, versions[chunk.file_id])]
        random.shuffle(items)
        for item in items:
            for row in item.rows["gist"] if isinstance(item, Clip) else ():
                assert (f"{item.file_id}@{item.number * 5}.000", row["window"]) not in stored
            if random.random() >= loss:
                ledger.receive(item)
            if random.random() < 0.3:
                ledger.commit(wait=random.random() < 0.5)
        ledger.commit()
        return list(ledger.unfinished)


versions = st.fixed_dictionaries(dict.fromkeys("abc", st.integers(0, 2)))
attempts = st.tuples(
    versions, st.sampled_from(["1", "full", "1,full"]), st.integers(4, 25), st.sampled_from([0, 0.3])
)


@settings(max_examples=60)
@given(st.lists(attempts, max_size=4), versions, st.randoms(use_true_random=True))
def test_any_history_ends_in_the_same_rows(history, final, random):
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder)
        for versions, windows, writes, loss in history:
            with suppress(ClipgistError):
                run(store, versions, windows, random, writes=writes, loss=loss)
            seen = {(clip_id[0], values[0]) for (clip_id, _), values in vectors(store).items()}
            assert len(seen) == len(dict(seen)), "two versions of a file at once"
        assert run(store, final, "1,full", random) == []
        clips = {
            f"{name}@{5 * n}.000": version for name, version in final.items() for n in range(version + 2)
        }
        expected = {
            (clip_id, window): version for clip_id, version in clips.items() for window in ("1", "full")
        }
        assert {key: values[0] for key, values in vectors(store).items()} == expected
        assert rows(store, "clips", "clip_id") == sorted((clip_id,) for clip_id in clips)
        assert rows(store, "videos", "file_id", "fingerprint") == [
            (n, str(v)) for n, v in sorted(final.items())
        ]


def test_a_write_that_the_system_cuts_short_leaves_no_part_of_a_file(tmp_path):
    run(tmp_path, {"a": 0}, "full", Random(0))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(
            ClipgistError, match=r"cannot write to .*File too large.*run the same command again"
        ):
            run(tmp_path, {"a": 0}, "1,full", Random(0))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (len(vectors(tmp_path)), list(tmp_path.glob("_staging/*"))) == (2, [])
    run(tmp_path, {"a": 0}, "1,full", Random(0))
    assert len(vectors(tmp_path)) == 4


def test_a_second_writer_is_refused(tmp_path):
    card = card_for(ExtractSettings(sources="-", out="-"))
    with (
        open_writer(str(tmp_path), card, print),
        pytest.raises(ClipgistError, match="another run is writing"),
        open_writer(str(tmp_path), card, print),
    ):
        pass
    with open_writer(str(tmp_path), card, print) as writer:
        assert writer.store.clips().num_rows == 0
