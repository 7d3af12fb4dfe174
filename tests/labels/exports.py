"""Writes curves as each service exports them. A curve is a function from times in seconds to its values."""

import json
import zipfile

import numpy as np

STUDIO_HEADER = "Video position (%),Absolute audience retention (%),Compared to other videos (%)"


def sampled(curve, seconds, count):
    """The curve at the middles of `count` equal parts of the video."""
    return curve((np.arange(count) + 0.5) * seconds / count).tolist()


def lines(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def studio_tables(curve, seconds):
    values = [100 * value for value in sampled(curve, seconds, 100)]
    parts = [(n, who, n + len(who)) for n in range(100) for who in ("Subscribed", "Not subscribed")]
    return {
        "Detailed activity.csv": lines(
            "Video position (%),Started watching,Stopped watching,Number of times each moment was seen",
            [(n, 0, 1, n) for n in range(100)],
        ),
        "Organic.csv": lines(STUDIO_HEADER, [(n, n, 0) for n in range(100)]),
        "Subscribers and non-subscribers.csv": lines(
            "Video position (%),Subscription status,Absolute audience retention (%)", parts
        ),
        "All.csv": "\ufeff" + lines(STUDIO_HEADER, [(n, value, -3.5) for n, value in enumerate(values)]),
    }


def studio_file(folder, name, curve, seconds):
    (folder / f"{name}.csv").write_text(studio_tables(curve, seconds)["All.csv"])


def studio_folder(folder, name, curve, seconds):
    (export := folder / f"Audience retention 2026-01-01_2026-02-01 {name}").mkdir()
    for table, text in studio_tables(curve, seconds).items():
        (export / table).write_text(text)


def studio_zip(folder, name, curve, seconds):
    with zipfile.ZipFile(folder / f"Audience retention 2026-01-01_2026-02-01 {name} (1).zip", "w") as archive:
        for table, text in studio_tables(curve, seconds).items():
            archive.writestr(table, text)
            archive.writestr(f"__MACOSX/._{table}", b"\0\5\x16\7")


def analytics_api(folder, name, curve, seconds):
    names = ["elapsedVideoTimeRatio", "relativeRetentionPerformance", "audienceWatchRatio"]
    report = {
        "kind": "youtubeAnalytics#resultTable",
        "columnHeaders": [{"name": one, "dataType": "FLOAT"} for one in names],
        "rows": [[n / 100, 0.5, value] for n, value in enumerate(sampled(curve, seconds, 100), 1)],
    }
    (folder / f"{name}.json").write_text(json.dumps(report))


def wistia(folder, name, curve, seconds):
    counts = sampled(curve, seconds, min(seconds, 1000))
    answer = {"engagement": 0.6, "engagement_data": counts, "rewatch_data": [0] * len(counts)}
    (folder / f"{name}.json").write_text(json.dumps(answer))


def mux(folder, name, curve, seconds):
    data = {"asset_id": f"asset-of-{name}", "heatmap": sampled(curve, seconds, 200), "total_views": 90}
    (folder / f"{name}.json").write_text(json.dumps({"data": data, "timeframe": [1, 2]}))


def views_table(folder, name, curve, seconds):
    rows = [(name, second, value) for second, value in enumerate(sampled(curve, seconds, seconds))]
    (folder / f"{name}-views.csv").write_text(lines("video_id,second,views", rows))


def stretches(folder, name, curve, seconds):
    rows = [
        (name, second, second + 1, value) for second, value in enumerate(sampled(curve, seconds, seconds))
    ]
    (folder / f"{name}-values.csv").write_text(lines("video_id,start,end,value", rows))


def raters_table(folder, name, curve, seconds):
    values = sampled(curve, seconds, seconds // 2)
    rows = [
        (name, rater, 2 * n, 2 * n + 2, rater * value) for rater in (1, 2) for n, value in enumerate(values)
    ]
    (folder / f"{name}-raters.csv").write_text(lines("video_id,rater,start,end,value", rows))


def tvsum(folder, name, curve, seconds):
    frames = sampled(curve, seconds, 5 * seconds)
    rows = [f"{name}\tVT\t" + ",".join(f"{rater * value:.12f}" for value in frames) for rater in (1, 2)]
    (folder / f"{name}-anno.tsv").write_text("\n".join(rows))


def qvhighlights(folder, name, curve, seconds):
    scores = [[value, 2 * value, 0] for value in sampled(curve, seconds, seconds // 2)]
    query = {"qid": 1, "vid": name, "duration": seconds, "relevant_clip_ids": list(range(len(scores)))}
    (folder / f"{name}-queries.jsonl").write_text(json.dumps(query | {"saliency_scores": scores}) + "\n")


RETENTION = [studio_file, studio_folder, studio_zip, analytics_api, wistia, mux, views_table, stretches]
RATINGS = [raters_table, tvsum, qvhighlights]
