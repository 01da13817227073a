import gzip
import json

import duckdb
import pytest

from benchmarks.datasets import FOLDER
from freshrec_workers.files.options import FileError

ROWS = [("007", "0318", 4.5, 1700000000.0), ("7", "50", 0.0, 1700000060.0), ("é", "0318", 3.0, 1700000120.0)]
BODY = "007,0318,4.5,1700000000\n7,50,0,1700000060\né,0318,3,1700000120\n"
CLEAN = "user,item,rating,ts\n" + BODY
OBJECTS = [dict(zip(("userId", "movieId", "rating", "timestamp"), row, strict=True)) for row in ROWS]

FORMS = {
    "clean": CLEAN,
    "no header": BODY,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": BODY.replace(",", " "),
    "comments": "% bipartite, with weights\n% 3 3 2\n" + BODY.replace(",", " "),
    "double colons": BODY.replace(",", "::"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "the same with no header": BODY.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark before an id": "\ufeff" + BODY,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "title rows": "Ratings by user, all time\n\nExported 2024\n" + CLEAN,
    "padded title rows": "Ratings,,,\n,,,\n" + CLEAN,
    "a title and no header": "Ratings\n\n" + BODY,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "padded fields": CLEAN.replace(",", " , "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "other names": "Customer ID,PRODUCT_ID,Stars (1-5),Created At\n" + BODY,
    "a data frame's index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "a review over two lines": "user,item,rating,ts,review\n" + BODY.replace("\n", ',"a, b,\n1,2,3,4"\n'),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": "\n\n".join(map(json.dumps, OBJECTS)),
    "a JSON array": json.dumps(OBJECTS, indent=2),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_ratings_saved_in_another_way_read_the_same(read, form):
    rows, summary = read(FORMS[form])
    assert rows == ROWS
    assert summary.left_out == []


def test_parquet_keeps_its_types(read, tmp_path):
    path = tmp_path / "it's [all] here*.parquet"
    duckdb.sql("""select 17850.0::double as user_id, '007' as item_id, 4.5::float as rating,
        timestamptz '2023-11-15 00:13:20+02' as time""").write_parquet(str(tmp_path / "plain"))
    (tmp_path / "plain").rename(path)
    assert read(path)[0] == [("17850", "007", 4.5, 1700000000.0)]


def test_nested_fields_are_columns(read, tmp_path):
    event = {"user": {"id": "007"}, "item": "x", "payload": {"review": {"score": 4.5}}}
    duckdb.sql("select unnest($event)", params={"event": event}).write_parquet(str(tmp_path / "nested"))
    for content in (json.dumps(event), tmp_path / "nested"):
        assert read(content, rating="payload.review.score")[0] == [("007", "x", 4.5, None)]


def test_flags_take_names_or_positions(read):
    text = "when,what,who,how good\n1700000000,0318,007,4.5\n"
    assert read(text, user="WHO", item="2", rating="how good", time="1")[0] == ROWS[:1]


def test_with_no_rating_column_rows_are_interactions(read):
    assert read("a,x\nb,y\n")[0] == [("a", "x", None, None), ("b", "y", None, None)]
    assert read("a,x,1700000000\n", time="3")[0] == [("a", "x", None, 1700000000.0)]
    assert read(CLEAN, rating="none")[1].ratings == 0


def test_a_first_row_that_lacks_its_last_fields_is_no_title(read):
    assert read("9,50\n" + BODY)[0] == [("9", "50", None, None), *ROWS]
    assert read("My ratings,2024\n" + BODY)[0] == ROWS


def test_the_header_flag_settles_a_first_row_of_words(read):
    assert read("who,what\nann,heat\n", header=True, user="1", item="2")[0] == [("ann", "heat", None, None)]
    assert len(read("user,item\nann,heat\n", header=False)[0]) == 2


def test_ids_that_a_data_frame_made_decimal_are_whole_again_only_if_all_are(read):
    rows, _ = read("user,item\n17850.0,1.0\n,2\n12583.0,1.5\n")
    assert [row[:2] for row in rows] == [("17850", "1.0"), ("12583", "1.5")]


def test_json_ids_stay_exactly_as_written(read):
    ids = ["NA", " a ", "1.0", 'q"\\\n', "\x1b[2J"]
    rows, _ = read("\n".join(json.dumps({"user": id_, "item": 42}) for id_ in ids))
    assert [row[:2] for row in rows] == [(id_, "42") for id_ in ids]


def test_a_json_id_is_text_or_a_whole_number(read):
    ids = [17850.0, "true", "{", True, 1.5, {"id": 3}, [1]]
    rows, summary = read("\n".join(json.dumps({"user_id": id_, "item": "x"}) for id_ in ids))
    assert [row[0] for row in rows] == ["17850", "true", "{"]
    assert [(left.reason, left.count) for left in summary.left_out] == [
        ("user neither text nor an integer", 4)
    ]


def test_a_quote_is_plain_text_where_a_tab_separated_file_does_not_quote(read):
    assert [row[1] for row in read('a\t"Heat\t4\nb\t"Up" 3D\t5\n')[0]] == ['"Heat', '"Up" 3D']


def test_the_summary_says_what_was_understood(read):
    _, summary = read("Export\nuser,item,rating,ts,shop\n" + BODY)
    assert summary.lines()[1:] == [
        "  user = user, item = item, rating = rating, time = ts",
        "  not used: shop",
        "  3 events, 3 users, 2 items",
        "  3 ratings from 0 to 4.5",
        "  from 2023-11-14 22:13:20 to 2023-11-14 22:15:20 UTC",
        "  rows above the table, taken for a title: 1",
    ]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (",x,4,1700000000", "no user"),
        ("NULL,x,4,1700000000", "no user"),
        ("Ann", "no item"),
        ("Total,686,7.5,", "a total"),
        ("u" * 257 + ",x,4,1700000000", "user longer than 256 bytes"),
        ("a,9.78044E+12,4,1700000000", "item rounded by a spreadsheet"),
        ("a,x,high,1700000000", "rating not a number"),
        ("a,x,6,1700000000", "rating outside 0 to 5"),
        ("a,x,inf,1700000000", "rating outside 0 to 5"),
        ("a,x,4,soon", "time not understood"),
        ("a,x,4,2999-01-01", "time more than a day ahead"),
        ("a,x,4,1850-01-01", "time before 1900"),
        ("a,x,4,5,1700000000", "more fields than the table has columns"),
        ("user,item,rating,ts", "the header again"),
        ("7,50,2,1700000060", "rated again at the same time"),
    ],
)
def test_an_unusable_row_is_counted_with_its_reason_and_spoils_no_other(read, row, reason):
    rows, summary = read(f"user,item,rating,ts\n{row}\n{BODY}", settings={"scale": (0, 5)})
    assert rows == ROWS
    [left] = summary.left_out
    assert (left.reason, left.count) == (reason, 1)
    assert row.split(",")[0][:20].replace("NULL", "") in left.examples[0]


def test_a_broken_json_line_is_shown(read):
    rows, summary = read("# Export\n" + FORMS["JSON Lines"] + '\n{"userId": "cut')
    assert rows == ROWS
    assert summary.left_out[0].examples == ["# Export", '{"userId": "cut']


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("", {}, "is empty"),
        ("user,item,type\n", {}, "no rows"),
        ("a\nb\n", {}, "one column"),
        ("user,item,rating\na,x,good\n", {}, "look like words"),
        ("who,what,stars\na,x,4\n", {}, "--user; the columns are 'who', 'what', 'stars'"),
        ("customer_id,member_id,item\na,b,x\n", {}, "'customer_id' or 'member_id': choose with --user"),
        ("user,item,note\na,x,4\nb,x,1\n", {}, "--rating note, or --rating none"),
        ("user,item,my_stars\na,x,80\nb,x,35\n", {}, "--rating my_stars, or --rating none"),
        ("user,item,laugh\na,x,-7.5\nb,x,-2\n", {}, "--rating laugh, or --rating none"),
        ('{"user":1,"item":2,"a":{"b":4}}\n{"user":2,"item":2,"a":{"b":1}}', {}, "'a.b' may hold it"),
        ("  1  20  4\n 10   3  5\n100 300  1\n", {}, "lined up with spaces"),
        ("user,item,when\na,x,2024-01-01\nb,x,2024-01-02\n", {}, "--time when, or --time none"),
        ("a,x,700000000\nb,x,700000001\n", {}, "--time 3"),
        ("a;x;1,000\n", {}, "--decimal"),
        ('a,"x,4\nb,y,5\nc,z,3\n', {}, "quote that is not closed"),
        (CLEAN, {"user": "9"}, "names no single column"),
        (CLEAN, {"user": "1", "item": "user"}, "same column"),
        (CLEAN, {"where": ("rating",)}, "not one comparison"),
        (CLEAN, {"where": ("rating>1 and ts>1",)}, "each further condition apart"),
        (CLEAN, {"encoding": "klingon"}, "no encoding"),
        (CLEAN.encode("cp1252"), {}, "--encoding"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        (gzip.compress(CLEAN.encode())[:-12], {}, "cut short"),
        pytest.param(BODY * 400 + "a," + "x" * 3_000_000, {}, "Line 1201 is longer", id="long line"),
        (b"PK\x03\x04", {}, "cut short, damaged"),
        ("{'user': 1, 'item': 2}\n", {}, "Python's dicts"),
        (b"PAR1 and no more", {}, "Check the file"),
    ],
)
def test_what_is_unreadable_or_ambiguous_gets_one_line_with_the_cause(read, content, flags, message):
    with pytest.raises(FileError, match=message) as raised:
        read(content, **flags)
    assert "\n" not in str(raised.value)


def test_a_missing_file_is_named(read, tmp_path):
    with pytest.raises(FileError, match=r"absent\.csv: No such file"):
        read(tmp_path / "absent.csv")


def test_flags_settle_the_encoding_and_the_decimal_mark(read):
    assert read(CLEAN.encode("utf-16"), encoding="utf-16")[0] == ROWS
    assert read("a;x;1,000\n", decimal="comma")[0][0][2] == 1
    assert read("a;x;1,000\n", decimal="point")[0][0][2] == 1000


ORDERS = "user;item;Quantity;Country\na;1;-2;FR\nb;2;10;O'Hara\nc;3;1 200;FR\nd;4;1,200;\n"


@pytest.mark.parametrize(
    ("where", "users", "reasons"),
    [
        (("quantity > 0",), "bcd", ["not quantity > 0"]),
        (("Quantity>9",), "bc", ["Quantity not a clear number", "not Quantity>9"]),
        (
            ("Country in FR,BE", "Quantity not in -2,7"),
            "c",
            ["not Country in FR,BE", "not Quantity not in -2,7"],
        ),
        (("Country=O'Hara",), "b", ["not Country=O'Hara"]),
        (("Country!='FR'", "3<100"), "b", ["not Country!='FR'", "3 not a clear number"]),
    ],
)
def test_where_keeps_the_rows_that_pass_and_counts_the_rest(read, where, users, reasons):
    rows, summary = read(ORDERS, where=where)
    assert "".join(row[0] for row in rows) == users
    assert [left.reason for left in summary.left_out] == reasons


def test_returns_that_were_not_filtered_are_pointed_out(read):
    assert (
        "1 have a negative Quantity: if they are returns, add --where 'Quantity>0'" in read(ORDERS)[1].notes
    )


@pytest.mark.skipif(not FOLDER.is_dir(), reason="the public data sets are not beside the checkout")
@pytest.mark.parametrize(
    ("file", "events", "left_out"),
    [
        ("ml-latest-small/ratings.csv", 100_836, {}),
        ("movietweetings-100k/ratings.dat", 100_000, {}),
        ("movietweetings-10k/ratings.dat", 10_000, {}),
        ("deskdrop/events.csv.gz", 72_312, {}),
        ("retailrocket/events.csv.gz", 97_381, {}),
        ("taobao/events.csv.gz", 84_252, {}),
        ("online-retail/transactions.csv.gz", 406_829, {"no user": 135_080}),
    ],
)
def test_public_data_reads_as_it_is(read, file, events, left_out):
    _, summary = read(FOLDER / file)
    assert (summary.events, summary.untimed) == (events, 0)
    assert {left.reason: left.count for left in summary.left_out} == left_out
