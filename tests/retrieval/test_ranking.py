"""How a search scores and picks clips, on stores of made-up frames."""

import itertools
import json
import math
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clipgist import ClipgistError, UsageError, import_vectors, open_store, search
from clipgist.encoders.weights import Weights
from clipgist.features.embed import Embed
from clipgist.retrieval.selection import Candidates, pick_distinct
from tests.tiny_encoders import write_tiny_image_and_text
from tools.processes import invoke
from tools.synthetic import write_embed_store

SIZE = 16


@pytest.fixture(scope="module")
def feature(tmp_path_factory):
    weights = Weights.latest(str(write_tiny_image_and_text(tmp_path_factory.mktemp("clip"))))
    return Embed(*weights, image_size=48, size=SIZE)


def noise(frames, seed=0):
    return np.random.default_rng(seed).normal(size=(frames, SIZE))


def at_cosines(query, cosines):
    """Frames that have these cosines with a unit vector."""
    others = noise(len(cosines))
    others -= np.outer(others @ query, query)
    others /= np.linalg.norm(others, axis=1, keepdims=True)
    return np.outer(cosines, query) + np.sqrt(1 - np.square(cosines))[:, None] * others


@pytest.fixture(scope="module")
def store(tmp_path_factory, feature):
    """Three videos of a minute. `b@2` is a copy of `a`, five clips on."""
    first = noise(30)
    videos = {"a": first, "b@2": np.concatenate([noise(5, 1), first[:25]]), "東京": noise(30, 2)}
    return write_embed_store(tmp_path_factory.mktemp("store") / "store", feature, videos.items())


@settings(max_examples=15)
@given(
    lengths=st.lists(st.integers(1, 25), min_size=1, max_size=3),
    cutting=st.sampled_from([(10, 5), (2, 2), (3, 1), (4, 7), (2.5, 0.7)]),
    rows_a_part=st.integers(3, 30),
    text=st.sampled_from([None, "a dog"]),
    by_example=st.booleans(),
)
def test_scores_are_those_of_a_plain_loop(
    tmp_path_factory, feature, lengths, cutting, rows_a_part, text, by_example
):
    videos = {f"v{n}": noise(length, n) * (n + 1) for n, length in enumerate(lengths)}
    path = tmp_path_factory.mktemp("loop") / "store"
    cut = dict(zip(("clip_seconds", "stride_seconds"), cutting, strict=True))
    write_embed_store(path, feature, videos.items(), rows_a_part=rows_a_part, **cut)
    clips = {clip["clip_id"]: clip for clip in open_store(path).clips().to_pylist()}

    def frames_of(clip):
        frames = enumerate(videos[clip["video_id"]])
        return {
            2 * n + 1: v / np.linalg.norm(v)
            for n, v in frames
            if clip["start_s"] <= 2 * n + 1 < clip["end_s"]
        }

    example = list(clips.values())[len(clips) // 2] if by_example or not text else None
    groups = [feature.encode_text([text])] if text else []
    groups += [frames_of(example).values()] if example else []
    expected = {
        name: np.mean([np.mean([max(v @ q for v in frames.values()) for q in group]) for group in groups])
        for name, clip in clips.items()
        if (frames := frames_of(clip))
    }
    found = search(path, text, like=example and example["clip_id"], top=1000)
    assert [hit.score for hit in found] == pytest.approx([expected[hit.clip_id] for hit in found], abs=1e-5)
    assert [hit.score for hit in found] == sorted((hit.score for hit in found), reverse=True)
    assert all(hit.time_s in frames_of(clips[hit.clip_id]) for hit in found)

    def overlap(one, other):
        later_start = max(one["start_s"], other["start_s"])
        return one["video_id"] == other["video_id"] and later_start < min(one["end_s"], other["end_s"])

    taken = [clips[hit.clip_id] for hit in found] + ([example] if example else [])
    assert not any(overlap(*pair) for pair in itertools.combinations(taken, 2))
    assert all(any(overlap(clips[name], other) for other in taken) for name in expected)


def test_a_short_event_beats_a_long_faint_one_and_is_listed_once(tmp_path, feature):
    [dog] = feature.encode_text(["a dog"])
    brief = np.zeros(30)
    brief[[13, 14, 15]] = 0.3, 0.9, 0.3
    videos = {"brief": at_cosines(dog, brief), "faint": at_cosines(dog, np.full(5, 0.5))}
    first, second, third = search(write_embed_store(tmp_path / "s", feature, videos.items()), "A dog", top=3)
    # The clips from 20 s and from 25 s both hold the best frame, and only the second holds all three.
    assert (first.clip_id, first.time_s, second.clip_id) == ("brief@25.000", 29, "faint@0.000")
    assert [first.score, second.score, third.score] == pytest.approx([0.9, 0.5, 0], abs=1e-5)


def test_short_clips_of_one_event_give_way_to_other_events(tmp_path, feature):
    [dog] = feature.encode_text(["a dog"])
    cosines = np.zeros(20)
    cosines[[2, 3, 4, 15]] = 0.8, 0.9, 0.85, 0.5
    videos = [("a", at_cosines(dog, cosines))]
    store = write_embed_store(tmp_path / "s", feature, videos, clip_seconds=2, stride_seconds=2)
    assert [hit.start_s for hit in search(store, "a dog", top=2)] == [6, 30]
    assert [hit.start_s for hit in search(store, "a dog", top=2, apart=0)] == [6, 8]
    assert [hit.start_s for hit in search(store, "a dog", apart=math.inf)] == [6]
    assert len(search(store, "a dog", top=15)) == 15


@given(
    clips=st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 40), st.integers(0, 3)), max_size=30),
    count=st.integers(1, 12),
    passes=st.sampled_from([(0,), (7,), (10, 5, 0), (math.inf,)]),
)
def test_the_choice_is_that_of_comparing_every_pair(clips, count, passes):
    expected = []
    for apart in passes:
        for place, (video, start, offset) in enumerate(clips):
            others = [clips[n] for n in expected if clips[n][0] == video]
            is_clear = all(abs(start - s) >= 4 and abs(start + offset - s - o) >= apart for _, s, o in others)
            if is_clear and len(expected) < count:
                expected.append(place)
    rows = [(video, start, start + 4, start + offset) for video, start, offset in clips]
    candidates = Candidates(*([row[n] for row in rows] for n in range(4)))
    assert pick_distinct(candidates, count, passes) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "clip_id"),
    [
        ("a@15.000", "a@15.000"),
        ("a@15", "a@15.000"),
        ("a@0:16.5", "a@10.000"),
        ("a.mp4@19", "a@15.000"),
        ("a@59", "a@50.000"),
        ("b@2@25", "b@2@25.000"),
    ],
)
def test_the_example_has_several_names_and_its_copy_comes_first(store, name, clip_id):
    found = search(store, like=name)
    assert found.like.clip_id == clip_id
    assert clip_id not in [hit.clip_id for hit in found]
    if clip_id != "a@50.000":
        assert (abs(found[0].start_s - found.like.start_s), found[0].score) == (10, pytest.approx(1))


def test_a_given_distance_also_holds_for_the_example(store):
    assert [hit.video_id for hit in search(store, like="a@15", apart=math.inf)] == ["b@2", "東京"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "say what to look for"),
        ([" "], "say what to look for"),
        (["a dog", "--top", "0"], "--top is a number of clips"),
        (["a dog", "--apart", "nan"], "--apart is a number of seconds"),
        (["a dog", "--features", "keywords"], "has no features 'keywords'; it has embed"),
        (["a dog", "--out", "sheet.gif"], "must end in .png, .svg or .pdf"),
        (
            ["--like", "c@5"],
            "has no clip or video 'c@5'. Its videos are a, b@2, 東京, and a clip's id is like a@0",
        ),
        (["--like", "https://example.org/a"], "has no clip or video"),
        (["--like", "a"], "is a video of 11. Add a time after an @, as in a@25.000"),
        (["--like", "a@end"], "needs a time after the @"),
        (["--like", "a@1:00"], "a has no clip at 60 s. The nearest is a@50.000"),
    ],
)
def test_wrong_usage(store, arguments, message):
    result = invoke("search", store, *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("arguments", [{"text": ["a", "b"]}, {"like": 7}, {"text": "a", "top": 2.5}])
def test_wrong_types(store, arguments):
    with pytest.raises(UsageError, match=", not "):
        search(store, **arguments)


def test_the_table_the_json_and_the_frame_agree(store):
    found = search(store, "a dog", top=3)
    assert json.loads(invoke("search", store, "a dog", "--top", 3, "--json").stdout) == (
        found.to_pandas().to_dict("records")
    )
    _, header, *lines = invoke("search", store, "a dog", "--top", 3).stdout.splitlines()
    assert header.split() == ["Score", "Video", "From", "To", "Clip"]
    assert [line.split()[::4] for line in lines] == [[f"{hit.score:.3f}", hit.clip_id] for hit in found]
    assert repr(pickle.loads(pickle.dumps(found))).startswith("SearchResults(text='a dog', features='embed'")


def test_gist_and_imported_vectors_answer_an_example_but_no_text(made_up, tmp_path):
    store = open_store(shutil.copytree(made_up, tmp_path / "store"))
    clip_ids = store.clips()["clip_id"].to_pylist()
    mine = noise(len(clip_ids))
    import_vectors(store, mine, name="mine")
    gist = {window: np.stack(store.gist(window)["features"].to_numpy()) for window in ("1", "full")}
    for features, vectors in {None: gist["full"], "gist:1": gist["1"], "mine": mine}.items():
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        cosines = dict(zip(clip_ids[2:], units[2:] @ units[0], strict=True))
        found = search(store, like=clip_ids[0], features=features)
        assert found[0].clip_id == max(cosines, key=cosines.get)
        assert [hit.score for hit in found] == pytest.approx(
            [cosines[hit.clip_id] for hit in found], abs=1e-5
        )
    with pytest.raises(UsageError, match=r"gist has no text encoder.*--features embed`.*--like"):
        search(store, "a dog")


def test_clips_without_a_vector_are_counted_and_never_listed(tmp_path, feature):
    videos = {"a": noise(5), "zeros": np.zeros((5, SIZE)), "nans": np.full((5, SIZE), np.nan)}
    store = write_embed_store(tmp_path / "s", feature, videos.items())
    result = invoke("search", store, "a dog", "--json")
    assert [hit["video_id"] for hit in json.loads(result.stdout)] == ["a"]
    assert "Only 1 of 3 clips could be searched; the rest have no embed" in result.stderr
    assert "There is no clip to compare it with" in invoke("search", store, "--like", "a").stdout
    with pytest.raises(UsageError, match=r"the clip nans@0\.000 has no embed"):
        search(store, like="nans")


def test_the_default_features_are_those_that_cover_the_most_videos(store, tmp_path):
    store = open_store(shutil.copytree(store, tmp_path / "store"))
    import_vectors(store, noise(33), name="mine")
    assert search(store, like="a@0").features == "embed"
    max((tmp_path / "store/embed").iterdir()).unlink()
    assert search(store, like="a@0").features == "mine"
    assert search(store, "a dog").features == "embed"
    for part in (tmp_path / "store/embed").iterdir():
        part.unlink()
    assert search(store, "a dog") == []


def test_a_damaged_part_is_named(store, tmp_path):
    part = max((shutil.copytree(store, tmp_path / "store") / "embed").iterdir())
    part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(ClipgistError, match=f"{part.name} cannot be read"):
        search(tmp_path / "store", "a dog")


def test_the_table_is_never_in_memory_at_once(tmp_path):
    vectors = np.random.default_rng(0).standard_normal((20_000, 768), np.float32)
    store = write_embed_store(tmp_path / "store", Embed(), [("a", vectors)], rows_a_part=len(vectors))
    script = "import sys, clipgist, pyarrow as pa; clipgist.search(sys.argv[1], like='a@0'); "
    script += "print(pa.default_memory_pool().max_memory())"
    assert 0 < int(subprocess.check_output([sys.executable, "-c", script, store])) < vectors.nbytes / 3
