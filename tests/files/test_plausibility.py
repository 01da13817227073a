"""Layouts that read without an error, and wrongly, unless the reading as a whole is checked."""

import random
import re
import shlex

import pytest

from freshrec_workers.files.options import FileError

CHANCE = random.Random(5)
COUNT, START = 400, 1_600_000_000
COLUMNS = {
    "user": [f"{500 + n // 8}" for n in range(COUNT)],
    "item": [f"{7000 + n * 7 % 90}" for n in range(COUNT)],
    "stars": CHANCE.choices("12345", [1, 2, 4, 6, 5], k=COUNT),
    "percent": [f"{CHANCE.randrange(0, 101, 5)}" for _ in range(COUNT)],
    "unix": [f"{START + 60 * n}" for n in range(COUNT)],
    "date": [f"2021-03-{1 + n % 28:02} 10:00:00" for n in range(COUNT)],
    "plays": [f"{int(CHANCE.paretovariate(0.8))}" for _ in range(COUNT)],
    "few_plays": CHANCE.choices("1234567", [30, 12, 6, 3, 2, 1, 1], k=COUNT),
    "price": [f"{CHANCE.randrange(5, 60)}.99" for _ in range(COUNT)],
    "small_price": CHANCE.choices(["2.55", "0.85", "7.65", "4.25"], k=COUNT),
    "thumb": CHANCE.choices(["up", "down"], k=COUNT),
    "status": CHANCE.choices(["completed", "returned"], [9, 1], k=COUNT),
    "gap": [""] * COUNT,
    "latitude": [f"{CHANCE.uniform(30, 31):.5f}" for _ in range(COUNT)],
    "category": [f"{CHANCE.randrange(9000, 9020)}" for _ in range(COUNT)],
    "shelf": [f"{CHANCE.randrange(1, 9)}" for _ in range(COUNT)],
    "verb": CHANCE.choices(["click", "buy", "skip"], k=COUNT),
    "words": [f"Band {n % 50}" for n in range(COUNT)],
    "flag": CHANCE.choices(["True", "False"], k=COUNT),
    "row": [f"{n}" for n in range(COUNT)],
    "zeros": CHANCE.choices("012345", [4, 1, 1, 2, 4, 9], k=COUNT),
    "minus": CHANCE.choices(["-1", *"2345"], [1, 9, 9, 9, 9], k=COUNT),
    "good_or_zero": CHANCE.choices("045", k=COUNT),
    "divisive": CHANCE.choices("12345", [48, 12, 8, 10, 22], k=COUNT),
    "aisle": [f"{11 + n % 47}" for n in range(COUNT)],
    "medium": CHANCE.choices(["film", "series"], k=COUNT),
    "nines": CHANCE.choices(["99", *"12345"], k=COUNT),
}
TYPES = {"click": "view", "buy": "purchase", "skip": "dislike"}


def table(columns, header=None):
    rows = zip(*(COLUMNS[name] for name in columns.split()), strict=True)
    return (f"{header}\n" if header else "") + "".join(",".join(row) + "\n" for row in rows)


def flags_in(text):
    words = shlex.split(text)
    return {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], words[1::2], strict=True)}


def assert_ids(rows):
    assert [row[:2] for row in rows] == list(zip(COLUMNS["user"], COLUMNS["item"], strict=True))


@pytest.mark.parametrize(
    ("columns", "header", "roles"),
    [
        ("user item stars unix", None, "user item rating time"),
        ("user item percent date", None, "user item rating time"),
        ("user item unix", None, "user item time"),
        ("user item divisive", None, "user item rating"),
        ("user item stars medium", "user,item,rating,type", "user item rating"),
        ("user item verb date", None, "user item time type"),
        ("user item plays", "user,song,play_count", "user item count"),
        ("user item stars flag", "user,item,rating,verified", "user item rating"),
        ("user item verb price", "visitorid,itemid,event,price", "user item type"),
        (
            "user item stars shelf unix",
            "reviewerID,asin,overall,vote,unixReviewTime",
            "user item rating time",
        ),
    ],
)
def test_a_clean_file_needs_no_flag(read, columns, header, roles):
    rows, summary = read(table(columns, header))
    assert_ids(rows)
    assert " ".join(summary.columns) == roles


@pytest.mark.parametrize(
    ("columns", "header", "advice", "rating"),
    [
        ("user date item", None, ["--user 1 --item 3 --time 2"], None),
        ("user date latitude price item", None, ["--user 1 --item 5 --time 2", "--rating none"], None),
        ("unix user item stars", None, ["--user 2 --item 3 --time 1", "--rating 4"], "stars"),
        ("user unix item", None, ["--user 1 --item 3 --time 2"], None),
        ("row user item", None, ["--user 2 --item 3"], None),
        ("user item aisle unix", None, ["--rating none"], None),
        ("user item category", "user,item,score", ["--rating none"], None),
        ("user stars item", None, ["--user 1 --item 3", "--rating 2"], "stars"),
        ("user verb item", None, ["--user 1 --item 3"], None),
        ("row user item stars", None, ["--user 2 --item 3", "--time none", "--rating 4"], "stars"),
        ("user item category verb unix", None, ["--rating none"], None),
        ("user item price", None, ["--rating none"], None),
        ("user item small_price unix", None, ["--rating none"], None),
        ("user gap item gap stars", None, ["--user 1 --item 3", "--rating 5"], "stars"),
        ("user item verb", "user,item,rating", ["--type rating"], None),
        ("user item status", "user,item,status", ["--type none"], None),
        ("user item shelf thumb", "user,item,helpful,thumb", ["--type thumb", "--rating none"], None),
        ("user item verb flag", "user,item,event,liked", ["--type liked"], None),
        ("user item stars price", None, ["--time none"], "stars"),
        ("user item words plays", None, ["--rating none", "--time none"], None),
        ("user item shelf stars unix", None, ["--rating 4"], "stars"),
        ("user item plays", None, ["--count 3"], None),
        ("user item few_plays", None, ["--count 3"], None),
        ("user item plays", "user,item,rating", ["--count rating"], None),
        ("user item plays", "user,item,time", ["--time none"], None),
        ("user item verb", "user,item,what", ["--type what"], None),
        ("user item flag", "user,item,is_recommended", ["--type is_recommended"], None),
    ],
)
def test_following_the_advice_leads_to_the_right_reading(read, columns, header, advice, rating):
    text, flags = table(columns, header), {}
    for step in advice:
        with pytest.raises(FileError, match="Rows as understood: user") as raised:
            read(text, **flags)
        assert step in str(raised.value)
        flags |= flags_in(step)
    rows, _ = read(text, **flags)
    assert_ids(rows)
    assert [row[2] for row in rows] == ([*map(float, COLUMNS[rating])] if rating else [None] * COUNT)


@pytest.mark.parametrize(
    ("column", "mark"), [("zeros", "0"), ("minus", "-1"), ("nines", "99"), ("good_or_zero", "0")]
)
def test_a_mark_for_not_rated_is_asked_about_and_read_as_an_interaction(read, column, mark):
    text = table(f"user item {column}", "user,item,rating")
    with pytest.raises(FileError, match=f"--not-rated {mark} "):
        read(text)
    assert [row[2] for row in read(text, not_rated=mark)[0]] == [
        None if value == mark else float(value) for value in COLUMNS[column]
    ]
    assert read(text, not_rated="none")[1].ratings == COUNT


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("12:\n400,3,2004-01-20\n401,5,2004-02-20\n13:\n400,1,2004-01-21\n", "a block of rows for each item"),
        (table("user stars zeros nines minus shelf"), "one row for each user"),
        (table("user stars zeros nines minus", "user,Heat,Up,Alien,Jaws"), "one row for each user"),
        (
            "".join(f"{n} {' '.join(COLUMNS['item'][n : n + 2 + n % 9])}\n" for n in range(90)),
            "one row for each",
        ),
        ('user,item\na,"[1, 2]"\n', "one row for each user"),
        (table("user stars date"), "each row needs a user and an item"),
    ],
    ids=["blocks", "matrix", "matrix with a header", "lists", "lists in cells", "no items"],
)
def test_a_layout_that_no_flag_can_mend_is_named_and_gets_no_advice(read, text, cause):
    with pytest.raises(FileError, match=cause) as raised:
        read(text)
    assert "--" not in str(raised.value)


def test_a_file_that_loses_many_rows_is_not_loaded_in_part(read):
    with pytest.raises(FileError, match=r"60 unusable rows to 90 usable \(time not understood"):
        read("user,item,time\n" + "a,x,2021-03-01\n" * 90 + "a,x,last week\n" * 60)


def test_types_come_from_usual_spellings_the_settings_or_a_yes_or_no(read):
    rows, _ = read(table("user item verb", "user,item,Event Type"), "type")
    assert [kind for (kind,) in rows] == [TYPES[verb] for verb in COLUMNS["verb"]]
    assert read("user,item,ok\na,x,Yes\na,y,no\n", "type", type="ok")[0] == [("like",), ("dislike",)]

    text = "user,item,type\na,x,Gift Sent\na,y,ping\na,z,\nb,x,unlike\n"
    with pytest.raises(FileError, match=re.escape("--set 'types.Gift Sent=view', or say --type none")):
        read(text)
    types = {"gift_sent": "purchase", "ping": "ignore", "unlike": "delete"}
    rows, summary = read(text, "item, type", {"types": types})
    assert rows == [("x", "purchase"), ("z", None)]
    assert (summary.types, summary.left_out[0].reason) == ({"delete": 1, "purchase": 1}, "ignored, ping")


def test_a_visitor_is_apart_from_users_until_a_row_names_both(read):
    text = "customer_id,visitor_id,item,ts\n,v,x,1\nann,v,y,2\n,v,z,3\n"
    assert read(text, "usr, visitor")[0] == [("ann", None), ("ann", None), (None, "v")]
    assert read("visitor_id,item\nv,x\n", "usr, visitor")[0] == [("v", None)]
    assert read("v,x\n", "usr, visitor", visitor="1")[0] == [(None, "v")]


def test_a_count_of_nothing_is_no_interaction(read):
    assert [row[1] for row in read("user,item,plays\na,x,0\na,y,3\n")[0]] == ["y"]
    assert [row[1] for row in read("user,item,rating,views\na,x,4,0\na,y,5,3\n")[0]] == ["x", "y"]


@pytest.mark.parametrize("name", ["disliked", "was_skipped", "Returned"])
def test_a_yes_that_counts_against_the_item_is_never_a_like(read, name):
    text = f"user,item,{name}\na,x,true\na,y,false\n"
    with pytest.raises(FileError, match=f"--type {name} .*--where '{name}=false'"):
        read(text)
    assert read(text, "type", type=name)[0] == [("dislike",), ("view",)]


def test_json_with_our_own_names_is_checked_unless_it_is_an_export(read):
    rows = zip(COLUMNS["user"], COLUMNS["item"], COLUMNS["minus"], COLUMNS["unix"], strict=True)
    text = "".join('{{"user":"{}","item":"{}","rating":{},"ts":{}}}\n'.format(*row) for row in rows)
    with pytest.raises(FileError, match="--not-rated -1"):
        read(text)
    assert read(text.replace("}", ".0}"))[1].ratings == COUNT
