import pytest

from clipgist import UsageError
from clipgist.tables.reading import read_rows
from clipgist.tables.writing import to_csv


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "t.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
        rows = read_rows(str(tmp_path / "t.csv"), required={"video_id": (), "start_s": ("start",)})
        return [(row.text("video_id"), row.seconds("start_s")) for row in rows]

    return read


@pytest.mark.parametrize(
    "data",
    [
        "video_id,start_s\ncafé,83.5\n007,0\n",
        "\ufeffvideo_id,start_s\r\ncafé,83.5\r\n007,0",
        "video_id,start_s\rcafé,83.5\r007,0\r",
        "sep=;\nVideo ID;Start (s)\ncafé;83,5\n007;0\n;\n",
        "My walks, 2026\n\n,,\nnote,START,video_id\nx,1:23.5,café\n\ny,0:00:00,007\n",
        '"video_id", "start_s"\n "café", 8.35e1\n007 ,0,,\n',
        "video_id\tstart_s\ncafé\t83.5\n007\t0\n".encode("utf-16"),
    ],
)
def test_tables_as_people_save_them(read, data):
    assert read(data) == [("café", 83.5), ("007", 0)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "needs a header row with video_id, start_s"),
        ("video_id,start_s\ncafé,1".encode("cp1252"), "save it as 'CSV UTF-8'"),
        ("video_id,start_s\na,83,5", "line 2 has more cells"),
        ("video_id;start_s\na;1,234", "line 2: start_s '1,234' could be 1234 or 1.234"),
        ("video_id;start_s\na;1.250\nb;12,5", "line 2: start_s '1.250' could be 1250"),
        ("video_id,start_s\na,n/a", "not a time"),
        ("video_id,start_s\na,-3", "not a time"),
        ("video_id,start_s\na,inf", "not a time"),
        ("video_id,start_s\na,1:75", "not a time"),
        ("video_id,start_s,Start S\na,1,2", "two columns"),
        ('video_id,start_s\n"a,1\nb,2', "quotation marks"),
    ],
)
def test_what_is_unclear_names_its_cause(read, data, message):
    with pytest.raises(UsageError, match=rf"t\.csv.*{message}"):
        read(data)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["0,523", "1,000"], [0.523, 1]),
        (["1.000", "45%", "4,5 %"], None),
        (["1.000", "45%", "-2e-1", "NA", ""], [1, 0.45, -0.2, None, None]),
        (["1,234.5", "1 234 567", "1.234.567"], [1234.5, 1234567, 1234567]),
        (["1,000", "2,500"], None),
        (["high"], None),
        (["1e999"], None),
    ],
)
def test_a_number_is_read_by_its_tables_decimal_mark_or_refused(tmp_path, cells, numbers):
    (tmp_path / "t.csv").write_text("id;value\n" + "".join(f"a;{cell}\n" for cell in cells))
    rows = list(read_rows(str(tmp_path / "t.csv"), required={"id": (), "value": ()}))
    if numbers:
        assert [row.number("value") for row in rows] == pytest.approx(numbers)
    else:
        with pytest.raises(UsageError, match=r"t\.csv, line 2: value"):
            [row.number("value") for row in rows]


def test_an_id_that_looks_like_a_formula_comes_back_as_it_went(read):
    names = ["-Abc", "=1+1", "'quoted"]
    assert read(to_csv([{"video_id": name, "start_s": 1} for name in names])) == [(name, 1) for name in names]
