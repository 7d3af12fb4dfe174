import pytest

from clipgist.serving.refusals import Problem


def scores(answer):
    return [clip["score"] for clip in answer["clips"]]


def assert_same(ours, theirs):
    """Alike in everything, and the scores far within the 0.005 that counts as the same."""
    assert scores(ours) == pytest.approx(scores(theirs), abs=1e-4)
    assert [(c["start_s"], c["end_s"]) for c in ours["clips"]] == [
        (c["start_s"], c["end_s"]) for c in theirs["clips"]
    ]
    varying = dict.fromkeys(("clips", "score", "top_moments"))
    assert ours | varying == theirs | varying


def assert_refused(response, status, text):
    problem = Problem.model_validate(response.json())
    assert (response.status_code, problem.request_id) == (status, response.headers["x-request-id"])
    assert text in problem.detail
