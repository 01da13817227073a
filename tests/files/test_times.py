import pytest

from freshrec_workers.files.options import FileError

DAY = 1699920000  # 2023-11-14
MINUTE = DAY + 22 * 3600 + 13 * 60


@pytest.fixture
def seconds(read):
    def seconds(*texts, **flags):
        rows, _ = read("user;item;time\n" + "".join(f"a;x;{text}\n" for text in texts), **flags)
        return [row[3] for row in rows]

    return seconds


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("1700000000", 1700000000),
        ("1700000000.25", 1700000000.25),
        ("1700000000250", 1700000000.25),
        ("1700000000250000", 1700000000.25),
        ("1700000000250000000", 1700000000.25),
        ("2023-11-14T22:13:20.25Z", 1700000000.25),
        ("2023-11-15T00:13:20+02:00", 1700000000),
        ("2023-11-14 22:13", MINUTE),
        ("2023/11/14 10:13 PM", MINUTE),
        ("2023-11-14", DAY),
        ("20231114", DAY),
        ("20231114221320", 1700000000),
        ("14.11.2023 22:13", MINUTE),
        ("14/11/23", DAY),
        ("11/14/2023 10:13:20 PM", 1700000000),
        ("14-Nov-2023", DAY),
        ("November 14, 2023", DAY),
        ("Tue, 14 Nov 2023 22:13:20 +0000", 1700000000),
        ("3", 3),
    ],
)
def test_a_time_is_read_however_it_is_written(seconds, text, want):
    assert seconds(text) == [pytest.approx(want, abs=1e-6)]


def test_one_clear_date_settles_the_order_for_the_whole_column(seconds):
    assert seconds("01/11/2023", "14/11/2023") == [DAY - 13 * 86400, DAY]
    assert seconds("11/01/2023", "11/14/2023") == [DAY - 13 * 86400, DAY]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/11/2023", "02/11/2023"], "'01/11/2023'.*--time-format day-first"),
        (["14/11/2023", "11/14/2023"], "has the day first"),
        (["45244.5"], "--time-format excel"),
    ],
)
def test_an_ambiguous_time_is_not_guessed(seconds, texts, message):
    with pytest.raises(FileError, match=message):
        seconds(*texts)


@pytest.mark.parametrize(
    ("text", "form", "want"),
    [
        ("01/11/2023", "day-first", DAY - 13 * 86400),
        ("11/01/2023", "month-first", DAY - 13 * 86400),
        ("45244.5", "excel", DAY + 43200),
        ("45244.5", "unix", 45244.5),
        ("23 11 14", "%y %m %d", DAY),
    ],
)
def test_the_flag_settles_it(seconds, text, form, want):
    assert seconds(text, time_format=form) == [want]


@pytest.mark.parametrize("form", ["european", "%Q"])
def test_an_unknown_format_is_refused(seconds, form):
    with pytest.raises(FileError, match="%H:%M"):
        seconds("1", time_format=form)


@pytest.mark.parametrize(
    "text",
    [
        "2023-11-14 22:13:20 +0000 UTC",
        "2023-11-14 17:13:20 -0500 EST m=+0.25",
        "2023-11-14 23:13:20 +01:00",
        "2023-11-14 22:13:20 GMT",
        "Tue, 14 Nov 2023 22:13:20 GMT",
        "Tue Nov 14 22:13:20 +0000 2023",
        "Tue Nov 14 22:13:20 UTC 2023",
        "Tue Nov 14 2023 23:13:20 GMT+0100 (Central European Standard Time)",
    ],
)
def test_an_offset_or_utc_needs_no_zone(seconds, text):
    assert seconds(text) == seconds(text, time_zone="Asia/Tokyo") == [1700000000]


def test_an_abbreviation_means_what_it_does_in_the_zone_that_is_named(seconds):
    # The clocks went back that night, so the hour came twice.
    texts = ["2023-10-29 01:30:00 BST", "2023-10-29 01:30:00 GMT", "29/10/2023 00:30", "2023-10-29 00:30"]
    for flags in ({}, {"time_zone": "Europe/Paris"}, {"time_format": "%Y-%m-%d %H:%M:%S %Z"}):
        with pytest.raises(FileError, match=r"'BST'.*--time-zone"):
            seconds(*texts, **flags)
    midnight = 1698537600
    assert seconds(*texts, time_zone="Europe/London") == [midnight + s for s in (1800, 5400, -1800, -1800)]
    with pytest.raises(FileError, match="no time zone"):
        seconds(*texts, time_zone="London")
