import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipgist.encoders.keywords.parsing import parse_keywords

WORDS = ["street", "night market", "neon", "crowd", "rain"]
FORMS = {
    "json": lambda words: json.dumps({"keywords": words}),
    "fenced json": lambda words: f"```json\n{json.dumps(words, indent=2)}\n```",
    "commas": ", ".join,
    "commas and a stop": lambda words: ", ".join(words[:-1]) + f", and {words[-1]}.",
    "semicolons": "; ".join,
    "lines": "\n".join,
    "dashes": lambda words: "\n".join(f"- {word}" for word in words),
    "bullets": lambda words: "\r\n".join(f"\u2022 {word.title()}" for word in words),
    "numbers": lambda words: "\n".join(f"{n}. {word}" for n, word in enumerate(words, 1)),
    "numbers in a line": lambda words: " ".join(f"{n}) {word}" for n, word in enumerate(words, 1)),
    "glosses": lambda words: "\n".join(f"{n}. **{w}**: it is seen, often." for n, w in enumerate(words, 1)),
    "quotes": lambda words: ", ".join(f'"{word}"' for word in words),
}


@pytest.mark.parametrize("form", FORMS)
@given(
    st.permutations(WORDS),
    st.sampled_from(["", "Keywords:\n", "Sure! Here are five keywords about the video:\n\n"]),
)
def test_every_form_gives_the_same_keywords(form, words, preamble):
    assert parse_keywords(preamble + FORMS[form](words)) == words


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The keywords for this clip are road, car, sky", ["road", "car", "sky"]),
        ("road, Road, car, road, sky, tree, line, sign", ["road", "car", "sky", "tree", "line"]),
        ("1. road\n2. car\n\nI hope that this helps, friend!", ["road", "car"]),
        ("café, 3d model, rock & roll", ["café", "3d model", "rock & roll"]),
    ],
)
def test_odd_answers(answer, expected):
    assert parse_keywords(answer) == expected


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "I'm sorry, but I can\u2019t help with that.",
        "Unfortunately, no video, no keywords",
        "The video shows a man, a dog, and a ball in a park.",
        "A man walks down a long street at night, alone",
        '{"keywords": []}',
        "N/A, none, unknown",
        "<html><body>502, Bad Gateway</body></html>",
    ],
)
def test_refusals_and_prose_are_not_keywords(answer):
    assert parse_keywords(answer) == []


def test_a_word_that_the_token_limit_cut_is_dropped():
    assert parse_keywords("road, car, tre", cut_short=True) == ["road", "car"]
    assert parse_keywords('{"keywords": ["road", "car", "tre', cut_short=True) == ["road", "car"]


@given(st.text())
def test_any_text_gives_at_most_five_distinct_keywords(answer):
    found = parse_keywords(answer)
    assert len(set(found)) == len(found) <= 5
