import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import clipgist
from clipgist import UsageError
from clipgist.eye_tracking.analysis import agreement
from clipgist.eye_tracking.analysis.attention import from_arrays
from clipgist.eye_tracking.analysis.comparison import compare_gaze
from clipgist.eye_tracking.analysis.frame_gaze import SPLITS, ViewerHalf
from clipgist.eye_tracking.analysis.groups import by_complexity, by_memorability
from clipgist.eye_tracking.analysis.inputs import read_inputs
from clipgist.eye_tracking.analysis.saliency_metrics import METRICS
from clipgist.eye_tracking.readers.arrays import Arrays
from clipgist.eye_tracking.readers.memorability import read_scores
from clipgist.eye_tracking.settings import GazeSettings
from clipgist.progress import Progress
from tests.browser import cut_off, open_page, overflows
from tests.conftest import REAL_DATA
from tests.eye_tracking.lab import FRAMES, RATE, SIZE, SPOTS, blob, save, watch
from tests.media import write
from tools import plain_saliency as plain
from tools.processes import invoke

TRUE_MAPS = {name: blob(*spot) for name, spot in SPOTS.items()}
HEADER = ["video", "viewer", "x", "y", "start_frame", "end_frame"]


def compare(lab, maps=None, masks=None, **settings):
    """The numbers, without the report."""
    given = {"fixations": lab / "fixations.csv", "videos": lab / "videos", "out": "unused", "frames": 2}
    chosen, display = GazeSettings.load(**given | settings, masks=masks and "given"), Progress(shown=False)
    return compare_gaze(read_inputs(chosen, maps, masks, display), chosen, display)


@pytest.fixture(scope="module")
def found(lab):
    return compare(lab, TRUE_MAPS, sigma=6)


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    """Five 224x224 images, so that the grid is their own pixels, with scattered fixations by four viewers."""
    folder, random = tmp_path_factory.mktemp("stills"), np.random.default_rng(1)
    (folder / "videos").mkdir()
    rows, maps = [], {}
    for name in "abcde":
        Image.new("RGB", (224, 224)).save(folder / f"videos/{name}.png")
        maps[name] = plain.gaze_map(*random.integers(224, size=(2, 3)), (224, 224), 50)
        points = random.normal(random.uniform(70, 150, 2), 25, (12, 2)).clip(0, 223).astype(int)
        rows += [[name, n % 4, *point] for n, point in enumerate(points.tolist())]
    save(folder / "fixations.csv", HEADER[:4], rows)
    return folder, maps


@pytest.mark.parametrize("variant", ["standard", "paper"])
def test_every_figure_is_what_a_plain_calculation_gives(stills, monkeypatch, variant):
    folder, maps = stills
    monkeypatch.setattr(agreement, "_partners", lambda others, random: np.resize(others[:1], SPLITS))
    found = compare(folder, maps, sigma=9, variant=variant)

    def gaze_of(number, half=None):
        gaze = found.gazes[number]
        x, y = (axis[gaze.fixations(0, half)] for axis in (gaze.video.x, gaze.video.y))
        truth = plain.scaled(plain.gaze_map(x, y, (224, 224), 9))
        return truth, *((y, x) if variant == "standard" else np.nonzero(truth > 0.5))

    def halves(first):
        both = [
            (gaze_of(first, ViewerHalf(n, False))[0], *gaze_of(2, ViewerHalf(n, True))) for n in range(SPLITS)
        ]
        return np.mean([plain.metrics(*arguments) for arguments in both], axis=0)

    along = stats.norm.pdf(np.arange(224), 111.5, 56)
    expected = {
        "model_human": plain.metrics(plain.scaled(maps["c"]), *gaze_of(2)),
        "centre_prior": plain.metrics(plain.scaled(np.outer(along, along)), *gaze_of(2)),
        "human_human": halves(2),
        "shuffled": halves(0),
    }
    for name, values in expected.items():
        assert [found.results["videos"][2][name][m] for m in METRICS] == pytest.approx(values, abs=1e-3), name
    people = [gaze_of(number, ViewerHalf(0, False))[0] for number in range(5)]
    for name, guesses, half in (
        ("model_human", maps.values(), None),
        ("human_human", people, ViewerHalf(0, True)),
    ):
        for number in (0, 2, 4):
            aucs = [plain.auc_judd(guess, *gaze_of(number, half)[1:]) for guess in guesses]
            rank = stats.percentileofscore(np.delete(aucs, number), aucs[number], "mean")
            assert found.results["videos"][number][name]["auc_percentile"] == rank


def test_true_maps_beat_the_baselines_with_intervals(found):
    results = found.results
    for name in ("model_human", "human_human"):
        assert results[name]["intervals"]["nss"][0] > 2 > results["centre_prior"]["intervals"]["nss"][1]
        assert results[name]["auc_percentile"] == 100
    assert abs(results["shuffled"]["nss"]) < 0.3
    assert 30 < results["shuffled"]["auc_percentile"] < 70
    for metric in METRICS:
        each = [video["model_human"][metric] for video in results["videos"]]
        low, high = results["model_human"]["intervals"][metric]
        assert min(each) < low < results["model_human"][metric] == pytest.approx(np.mean(each))
        assert np.mean(each) < high < max(each)
    assert "above the centre prior's" in results["finding"]


def test_one_map_for_all_videos_ranks_at_chance_and_a_missing_one_is_left_out(lab):
    results = compare(lab, dict.fromkeys("abcde", blob(40, 40, 30)), frames=1).results
    assert [video["model_human"]["auc_percentile"] for video in results["videos"][:5]] == [50] * 5
    assert (results["model_human"]["videos"], results["human_human"]["videos"]) == (5, 6)
    assert results["warnings"] == ["There is no map in the maps for f.mp4."]


def test_past_the_limit_of_distractors_each_video_meets_a_sample(lab, monkeypatch):
    monkeypatch.setattr(agreement, "MAX_DISTRACTORS", 3)
    results = compare(lab, TRUE_MAPS, frames=1).results
    assert [video["model_human"]["auc_percentile"] for video in results["videos"]] == [100] * 6


def test_halves_are_of_viewers_and_the_order_of_rows_does_not_matter(lab, found, tmp_path):
    gaze = found.gazes[0]
    halves = [
        [set(gaze.video.viewer[gaze.fixations(0, ViewerHalf(n, side))]) for side in (0, 1)] for n in range(10)
    ]
    assert all(len(first) == len(second) == 3 and not first & second for first, second in halves)
    assert len({frozenset(first) for first, _ in halves}) > 3
    header, *rows = (lab / "fixations.csv").read_text().splitlines()
    (tmp_path / "f.csv").write_text("\n".join([header, *rows[::-1]]))
    again = compare(lab, fixations=tmp_path / "f.csv", sigma=6)
    for name in ("human_human", "shuffled"):
        np.testing.assert_allclose(again.table.by_video[name], found.table.by_video[name], atol=1e-4)


def test_a_viewers_repeats_of_a_pixel_count_once_in_the_map_and_each_time_as_points(lab, tmp_path):
    rows = [["a", "p", 20, 20, 0, 11]] * 3 + [["a", "q", 120, 90, 0, 11]]
    [gaze] = compare(lab, fixations=save(tmp_path / "f.csv", HEADER, rows)).gazes
    assert gaze.map(0).density[: 224 * 112].sum() == pytest.approx(0.5)
    assert gaze.points(0).counts.tolist() == [3, 1]


def test_frames_without_fixations_count_for_nothing(lab, tmp_path):
    rows = [["a", viewer, 30 + viewer, 30, 0, 5] for viewer in range(2)]
    both, first = (
        compare(
            lab, {"a": TRUE_MAPS["a"]}, fixations=save(tmp_path / "f.csv", HEADER, rows), frames=frames
        ).results
        for frames in (2, 0)
    )
    assert (
        both["fixations"]["frames_without_fixations"],
        first["fixations"]["frames_without_fixations"],
    ) == (1, 6)
    assert both["model_human"]["nss"] == pytest.approx(first["model_human"]["nss"])
    assert both["model_human"]["nss"] > 5
    assert (
        "50% of the compared frames have no fixation; a usual video's last one is 50%" in both["warnings"][0]
    )
    with pytest.raises(UsageError, match="--frames 0"):
        compare(lab, fixations=save(tmp_path / "f.csv", HEADER, [["a", "p", 5, 5, 0, 0]]))


def test_agreement_by_frame_and_off_centre_videos(found):
    time = found.results["time"]
    assert set(time["off_centre"]) < {"a.mp4", "b.mp4", "c.mp4", "d.mp4"}
    for subset, count in (("all", 6), ("off_centre", 2)):
        early, late = [
            r for r in time["agreement"] if (r["subset"], r["comparison"]) == (subset, "human_human")
        ]
        assert (early["position"], late["position"], early["videos"]) == (0.25, 0.75, count)
        assert early["nss"] > late["nss"] + 2


def test_optical_flow_finds_a_pan_of_known_speed(tmp_path):
    (tmp_path / "videos").mkdir()
    noise = np.random.default_rng(0).integers(256, size=(40, 80, 3), dtype=np.uint8)
    scene = np.asarray(Image.fromarray(noise).resize((640, 320), Image.BICUBIC))
    shifts = [0, 0, 0, 0, 0, 4, 8, 12]  # Then 4 pixels down and 3 across, so 5 a frame.
    write(tmp_path / "videos/a.mp4", [scene[s : s + 160, s * 3 // 4 :][:, :320] for s in shifts], rate=RATE)
    save(tmp_path / "fixations.csv", HEADER, [["a", "p", 50, 50, 0, 7]])
    still, moving = compare(tmp_path).results["time"]["flow"]
    assert (still["flow"], moving["flow"]) == (
        pytest.approx(0, abs=0.005),
        pytest.approx(5 * RATE / 320, rel=0.1),
    )


def test_a_stack_of_maps_is_compared_at_its_own_frames(lab):
    stack = np.array([3 * blob(30, 30), 2 * blob(130, 90), blob(30, 30)])
    found = compare(lab, {"a.mp4": stack}, frames=20, where="video=a.mp4")
    assert found.gazes[0].frames.tolist() == [2, 6, 10]
    assert (found.table.by_frame["model_human"][0][:, 1] > 1).tolist() == [True, False, True]
    levels = [row["attention"] for row in found.results["time"]["attention"]]
    assert levels == pytest.approx([1.5, 1, 0.5], abs=1e-3)


def test_maps_in_each_form_are_the_same(lab, tmp_path):
    video, values = watch(lab / "fixations.csv", lab / "videos")[0][0], (blob(30, 30) * 255).astype(np.uint8)
    for name in ("npy", "png", "rgb"):
        (tmp_path / name).mkdir()
    np.save(tmp_path / "npy/a.mp4.npy", np.tile(values, (FRAMES, 1, 1, 1)))
    np.savez_compressed(tmp_path / "all.npz", a=1e9 + values.astype(float))
    Image.fromarray(values).save(tmp_path / "png/a.png")
    Image.fromarray(values).convert("RGB").save(tmp_path / "rgb/A.PNG")
    grids = []
    for source in (
        {"a": values.tolist()},
        *(str(tmp_path / name) for name in ("npy", "all.npz", "png", "rgb")),
    ):
        arrays = Arrays(source, "maps")
        grids.append(from_arrays(arrays, arrays.find("a.mp4"), video, 20).map(5).values)
    np.testing.assert_allclose(grids[1:], [grids[0]] * 4, atol=1e-6)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(5), r"has the shape \(5,\)"),
        (np.zeros((120, 160, 3)), r"has the shape \(120, 160, 3\)"),
        (np.zeros((13, 7, 7)), "has 13 maps, and a.mp4 only 12 frames"),
        (np.full((7, 7), np.nan), "has values that are not finite"),
        (np.array([["a"]]), "is not an array of numbers"),
        (np.array([[{}]]), "cannot be read as an array"),
    ],
)
def test_maps_that_cannot_be_used(lab, tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "all.npz", a=array)
    for source in (tmp_path, tmp_path / "all.npz"):
        with pytest.raises(UsageError, match=f"a.npy in {source} {message}"):
            compare(lab, str(source), where="video=a.mp4")


def test_maps_for_other_videos_are_refused(lab, tmp_path):
    with pytest.raises(UsageError, match=r"a map for none of the videos; name them as in a\.mp4"):
        compare(lab, {"other": blob(1, 1)})
    with pytest.raises(UsageError, match=r"is not an \.npz, or a folder"):
        compare(lab, str(tmp_path))


def test_quartiles_and_complexity():
    values = np.arange(9.0)
    figures = agreement.ScoreTable({}, {"model_human": np.tile(values[:, None], 5)}, seed=0)
    quartiles = by_memorability(np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, np.nan]), figures)
    assert [(r["from"], r["to"], r["model_human"]["nss"]) for r in quartiles["rows"]] == [
        *((0.2, 0.3, 6.5), (0.4, 0.5, 4.5), (0.6, 0.7, 2.5), (0.8, 0.9, 0.5))
    ]
    assert quartiles["correlations"][0]["spearman"] == pytest.approx(-1)
    assert [row["videos"] for row in by_memorability(np.ones(9), figures)["rows"]] == [9]
    for objects, sizes in ((values, [5, 4]), (np.minimum(values, 2), [2, 7]), (np.ones(9), [9])):
        assert [row["videos"] for row in by_complexity(objects, figures)["rows"]] == sizes


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.csv", "file;score\nclips/00007.mp4;0,5\nb.webm;0,9\nc.mp4;\n"),
        ("s.csv", "video,long-term_memorability,short-term_memorability\n7,0.1,0.5\nb,0.2,0.9\nc,0.3,\n"),
        ("s.json", '[{"filename": "00007.mp4", "mem_score": 0.5}, {"filename": "b.mp4", "mem_score": 0.9}]'),
    ],
)
def test_scores_as_the_data_sets_hand_them_out(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_scores(str(tmp_path / name), ["00007.mp4", "b.mp4", "c.mp4"]) == [0.5, 0.9, None]


def test_a_heatmap_is_not_a_score(tmp_path):
    (tmp_path / "s.csv").write_text("video,start,end,value\na,0,1,0.5\n")
    with pytest.raises(UsageError, match="has no scores of whole videos"):
        read_scores(str(tmp_path / "s.csv"), ["a.mp4"])


def test_class_shares_on_known_masks(lab, tmp_path):
    """A thing covers the top left quarter, and stuff the right half. Two of three viewers look left."""
    mask = np.full(SIZE[::-1], 255, np.uint8)
    mask[:60, :80], mask[:, 80:] = 7, 90
    crowded = mask.copy()
    crowded[:60, 20:60] = 3  # This parts the first thing in two.
    rows = [[name, x, x, 30, 0, 11] for name in "ab" for x in (39, 41, 120)]
    attention = np.where(mask == 7, 3, mask == 90).astype(float)
    classes = [[7, "cat", "thing"], [3, "dog", "Things"], [90, "sky", "stuff"], [91, "sea", "stuff"]]
    results = compare(
        lab,
        dict.fromkeys("ab", attention),
        {"a": mask, "b": np.array([mask, crowded])},
        fixations=save(tmp_path / "f.csv", HEADER, rows),
        classes=save(tmp_path / "classes.csv", ["id", "name", "kind"], classes),
        sigma=2,
    ).results
    shares = results["things_and_stuff"]
    found = {row.get("class", row["kind"]): row for row in shares["kinds"] + shares["classes"]}
    assert {name: [row["pixels"], row["gaze"], row["attention"]] for name, row in found.items()} == {
        "things": pytest.approx([1 / 4, 2 / 3, 3 / 5], abs=0.004),
        "stuff": pytest.approx([1 / 2, 1 / 3, 2 / 5], abs=0.004),
        "unlabelled": pytest.approx([1 / 4, 0, 0], abs=0.004),
        "cat": pytest.approx([7 / 32, 1 / 2, 21 / 40], abs=0.004),
        "dog": pytest.approx([1 / 32, 1 / 6, 3 / 40], abs=0.004),
        "sky": pytest.approx([1 / 2, 1 / 3, 2 / 5], abs=0.004),
    }
    assert [(row["group"], row["objects"]) for row in results["complexity"]["rows"]] == [
        *(("simple", 1), ("complex", 2))
    ]
    with pytest.raises(UsageError, match="not whole numbers"):
        compare(lab, masks={"a": mask / 255}, classes=tmp_path / "classes.csv", where="video=a.mp4")


def test_masks_may_be_floats_in_files_and_are_never_changed(lab, tmp_path):
    mask = np.zeros(SIZE[::-1])
    mask[:, :40] = 7
    (tmp_path / "masks").mkdir()
    np.save(tmp_path / "masks/a.npy", mask)
    classes = save(tmp_path / "classes.csv", ["id", "name", "kind"], [[7, "cat", "thing"]])
    results = compare(lab, masks=str(tmp_path / "masks"), classes=classes, where="video=a.mp4").results
    assert results["things_and_stuff"]["classes"][0]["pixels"] == pytest.approx(1 / 4)
    for value in (np.nan, np.inf):
        mask[0, 0] = value
        with pytest.raises(UsageError, match="not whole numbers"):
            compare(lab, masks={"a": mask}, classes=classes, where="video=a.mp4")
        np.testing.assert_equal(mask[0, 0], value)


def test_the_command_writes_a_report_that_stands_alone_and_names_stay_text(lab, tmp_path):
    shutil.copytree(lab, tmp_path, dirs_exist_ok=True)
    odd, out = "=1+1 <img src=x> {{ 7*7 }} $x^$ 東京", tmp_path / "out"
    (tmp_path / "videos/a.mp4").rename(tmp_path / f"videos/{odd}.mp4")
    (tmp_path / "videos/f.mp4").write_bytes(b"")
    (tmp_path / "fixations.csv").write_text((lab / "fixations.csv").read_text().replace("a.mp4", odd))
    names = [odd, *"bcde"]
    np.savez(tmp_path / "maps.npz", **{n: [blob(*SPOTS[s])] * 2 for n, s in zip(names, "abcde", strict=True)})
    np.savez(tmp_path / "masks.npz", **dict.fromkeys(names, (blob(80, 60, 30) > 0.5)))
    save(tmp_path / "classes.csv", ["id", "name", "kind"], [[1, odd, "thing"], [0, "floor", "stuff"]])
    save(tmp_path / "scores.csv", ["file", "score"], [[name, n / 10] for n, name in enumerate(names)])
    options = [f"--{path.stem}={path}" for path in tmp_path.iterdir() if path.stem != "fixations"]
    ran = invoke(
        "gaze", tmp_path / "fixations.csv", *options, "--out", out, "--where", "x>0", "--where", "y>0"
    )
    results = json.loads((out / "results.json").read_text())
    assert (ran.exit_code, results["settings"]["where"]) == (1, ["x>0", "y>0"])
    assert all(
        text in ran.output for text in (results["finding"], "Failed", "f.mp4", "12 on a video that cannot")
    )
    for name in ("model_human", "human_human", "shuffled", "centre_prior"):
        assert all(isinstance(results[name][metric], float) for metric in (*METRICS, "auc_percentile"))
    with open(out / "tables/videos.csv", encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["video"] == f"'{odd}.mp4"
    with open_page(width=375) as page:
        page.goto(address := (out / "report.html").as_uri())
        assert page.inner_text("h1") == results["finding"]
        assert odd in page.inner_text("body")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 35
        assert (page.requests_made, overflows(page)) == ([address], False)
        assert cut_off(page) == []
        assert "f.mp4" in page.inner_text(".warning")
        assert page.locator(".tiles").bounding_box()["y"] < page.locator(".warning").bounding_box()["y"]

    (out / "tables/mine.csv").write_text("kept")
    alone = clipgist.gaze(
        lab / "fixations.csv", lab / "videos", out, where=["viewer=p0", "video=a.mp4"], frames=1
    )
    assert alone == json.loads((out / "results.json").read_text())
    assert (alone["human_human"]["nss"], alone["shuffled"]["nss"], "model_human" in alone) == (
        None,
        None,
        False,
    )
    assert [(out / f"tables/{name}.csv").exists() for name in ("mine", "classes")] == [True, False]


def test_a_studys_results_are_never_replaced(lab, tmp_path):
    (tmp_path / "results.json").write_text('{"headline": {}, "files": []}')
    ran = invoke("gaze", lab / "fixations.csv", "--videos", lab / "videos", "--out", tmp_path)
    assert (ran.exit_code, "would be lost" in ran.output) == (2, True)


@pytest.mark.real_data
@pytest.mark.long
def test_the_real_samples(tmp_path):
    lami, osie = REAL_DATA / "gaze/lami", REAL_DATA / "gaze/osie"
    options = ("--videos", lami / "videos", "--screen", "1920x1080", "--out", tmp_path)
    assert invoke("gaze", lami / "fixation_report_video.tsv", *options).exit_code == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["fixations"]["kept"] + sum(results["fixations"]["dropped"].values()) == 32406
    assert results["human_human"]["intervals"]["nss"][0] > 2 > results["shuffled"]["intervals"]["nss"][1]
    with pytest.raises(UsageError, match=r"try --screen 1920x1080$"):
        clipgist.gaze(lami / "fixation_report_video.tsv", lami / "videos", tmp_path)
    with pytest.raises(UsageError, match="no video in"):
        clipgist.gaze(lami / "KKTest1_VideoFixations_report.csv", lami / "videos", tmp_path)
    results = clipgist.gaze(osie / "fixations.csv", osie / "images", tmp_path, sigma=24)
    assert (results["human_human"]["nss"], results["shuffled"]["nss"]) == pytest.approx((3.5, 0.3), abs=0.1)
