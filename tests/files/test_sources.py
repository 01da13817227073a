import datetime
import gzip
import io
import json
import zipfile

import duckdb
import openpyxl
import pytest

from freshrec_workers.files.options import FileError

ROWS = [("7", "0318", 4.5, 1700000000.0), ("8", "50", 3.0, 1700000060.0)]
PARTS = ["user,item,rating,ts\n7,0318,4.5,1700000000", "item,user,ts,rating\n50,8,1700000060,3\n"]


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def test_the_parts_in_a_folder_or_a_glob_are_one_table(read, saved, tmp_path):
    saved(PARTS[0], "out/part-0.csv")
    saved(gzip.compress(PARTS[1].encode()), "out/part-1.csv.gz")
    for name, content in (("_SUCCESS", "done"), (".part-0.crc", "\0"), ("part-2.csv", "")):
        saved(content, f"out/{name}")
    assert read(tmp_path / "out")[0] == read(tmp_path / "out/part-*")[0] == ROWS
    saved("item,title\n50,Up\n", "out/movies.csv")
    with pytest.raises(FileError, match=r"columns of .*movies\.csv are not those of the other parts"):
        read(tmp_path / "out")


def test_a_partitioned_folder_keeps_the_column_that_it_is_divided_by(read, tmp_path):
    rows = "from (values (1, 'x', 'skip'), (2, 'y', 'buy')) as t(user_id, item_id, type)"
    duckdb.sql(f"copy ({rows}) to '{tmp_path}/out' (format parquet, partition_by type)")
    assert sorted(read(tmp_path / "out", "usr, type")[0]) == [("1", "dislike"), ("2", "purchase")]


def test_a_zip_is_read_if_it_holds_one_file(read):
    assert read(zipped({"data/ratings.csv": PARTS[0], "__MACOSX/._ratings.csv": "\0"}))[0] == ROWS[:1]
    with pytest.raises(FileError, match="holds 2 files"):
        read(zipped({"a.csv": PARTS[0], "b.csv": PARTS[1]}))


def test_the_sheets_of_a_workbook_are_one_table_unless_one_is_named(read):
    header, moment = ["CustomerID", "StockCode", "Stars", "Date"], datetime.datetime(2023, 11, 14, 22, 13, 20)
    first = [["Orders, 2023"], [], header, [7, "0318", 4.5, moment]]
    second = [header, [8.0, 50, 3, moment + datetime.timedelta(minutes=1)]]
    assert read(zipped({"orders.xlsx": workbook(One=first, Two=second)}))[0] == ROWS
    with_notes = workbook(One=first, Notes=[["Ask Sales"]])
    with pytest.raises(FileError, match="--sheet"):
        read(with_notes)
    assert read(with_notes, sheet="One")[0] == ROWS[:1]


def test_a_backslash_may_escape_a_quote(read):
    rows, _ = read('"user";"item";"rating"\n"a";"12\\" \\"Mill\\"; red";\\N\n"b";"x";"4"\n')
    assert [row[1:3] for row in rows] == [('12" "Mill"; red', None), ("x", 4)]


def lines(*records):
    return "\n".join(map(json.dumps, records))


def test_records_are_judged_as_a_worker_judges_them(read):
    text = lines(
        {"user": 1, "item": "x", "rating": "5"}, {"user": 1, "item": "y", "rating": 4, "shop": "Lyon"}
    )
    rows, summary = read(text)
    assert rows == [("1", "y", 4, None)]
    assert summary.left_out[0].reason.startswith("rating: expected")
    assert len(read(text, rating="rating")[0]) == 2
    with pytest.raises(FileError, match="'wink'"):
        read(lines({"user": 1, "items": ["x", "y"], "type": "wink"}))


def test_the_fields_setting_applies_to_the_topics_records_and_not_to_an_export(read):
    settings = {"fields": {"user": "who", "rating": "payload.score"}}
    assert read(lines({"who": 1, "item": 2, "payload": {"score": 4}}), settings=settings)[0] == [
        ("1", "2", 4, None)
    ]
    exported = lines({"op": "item", "item": 2, "ts": 1}, {"user": 1, "item": 2, "rating": 4, "ts": 5})
    assert read(exported, settings=settings)[0] == [("1", "2", 4, 5)]


def test_a_file_of_a_sources_records_is_read_by_its_mapping(read):
    fields = {"user": "customer.id", "items": "lines[].sku", "type": "'purchase'"}
    text = lines({"customer": {"id": 3}, "lines": [{"sku": "x"}, {"sku": "y"}]}, None)
    rows, summary = read(
        text, "usr, item, type", {"sources": {"orders": {"fields": fields}}}, source="orders"
    )
    assert rows == [("3", "x", "purchase"), ("3", "y", "purchase")]
    assert [left.reason for left in summary.left_out] == ["ignored, tombstone"]


def test_complete_events_load_whole_however_odd_their_ratings_are(read):
    exported = [{"user": "a", "item": n, "rating": 2 ** (n % 12) - 2, "ts": n + 0.5} for n in range(120)]
    assert read(lines(*exported))[1].ratings == 120
    assert read(lines({"user": "a", "title": "Up"}))[0] == [("a", "Up", None, None)]
