import duckdb
import msgspec
import pytest

from freshrec_workers.files.database import scratch_database
from freshrec_workers.files.options import FileError, FileOptions
from freshrec_workers.files.reader import read_files

ITEMS = [("01", "Heat, The", ["Crime", "Drama"]), ("2", "Up", [])]


def described(path):
    with scratch_database() as db:
        catalogue = read_files(db, None, path, FileOptions())
    return [(event.item, event.title, event.tags) for event in catalogue.catalogue], catalogue.summaries[0]


@pytest.mark.parametrize(
    "text",
    [
        'movieId,title,genres\n01,"Heat, The",Crime|Drama\n2,Up,(no genres listed)\n',
        "01::Heat, The::Crime|Drama\n2::Up::\n",
        "Category;Name;ID\nCrime, Drama;Heat, The;01\n;Up;2\n",
        "film_id\ttitle\ttag\n01\tHeat, The\tCrime\n2\tUp\n01\t\tDrama\n",
        "id;title;tags\n01;Heat, The;['Crime', 'Drama']\n2;Up;[]\n",
        '{"id":"01","title":"Heat, The","tags":["Crime","Drama"]}\n{"id":2,"title":"Up","tags":[]}\n',
    ],
)
def test_titles_and_tags_read_the_same_in_every_form(saved, text):
    assert described(saved(text))[0] == ITEMS


def test_parquet_lists_are_tags(tmp_path):
    duckdb.sql("select 7 as sku, ['a, b', 'c'] as tags").write_parquet(str(tmp_path / "items"))
    assert described(tmp_path / "items")[0] == [("7", None, ["a, b", "c"])]


def test_an_unusable_item_is_counted(saved):
    items, summary = described(saved(f"item,title\n1,Up\n,Heat\n3,{'x' * 2001}\n"))
    assert items == [("1", "Up", None)]
    assert [left.reason for left in summary.left_out] == ["no item", "title: longer than 2000 characters"]


@pytest.fixture
def catalogue(saved):
    def catalogue(text, events=None, **flags):
        with scratch_database() as db:
            reading = read_files(db, events and saved(events), saved(text, "items"), FileOptions(**flags))
        return [msgspec.to_builtins(event) for event in reading.catalogue]

    return catalogue


def item(id_, **fields):
    return {"op": "item", "item": id_, **fields}


def test_other_columns_are_attributes_of_the_type_that_they_hold(catalogue):
    text = "sku;price;ean;organic;Is Hidden;expires;op\n"
    text += "x;12,50;0042;TRUE;yes;2030-01-01;\ny;1.299;17;false;;;\nz;;;;;;"
    assert catalogue(text) == [
        item(
            "x", hidden=True, expires=1893456000, attributes={"price": 12.5, "ean": "0042", "organic": True}
        ),
        item("y", hidden=False, expires=None, attributes={"price": 1299, "ean": "17", "organic": False}),
        item("z", hidden=False, expires=None, attributes={"price": None, "ean": None, "organic": None}),
    ]
    assert catalogue(text, items_attributes="ean", items_hidden="none")[1]["attributes"] == {"ean": "17"}


@pytest.mark.parametrize(
    "text",
    [
        "item_id:token\tclass:token_seq\n1\tCrime Drama\n",
        "id,genres\n1,\"[{'id': 80, 'name': 'Crime'}, {'id': 18, 'name': 'Drama'}]\"\n",
        '{"asin": "1", "categories": [["Crime", "Drama"]], "also_bought": ["2"]}',
        "1,Crime|Drama\n",
        'id,tags\n1,"{Crime,""Drama""}"\n',
    ],
)
def test_tags_are_found_within_lists_and_objects(catalogue, text):
    assert catalogue(text) == [item("1", tags=["Crime", "Drama"])]


def test_with_no_header_years_dates_and_links_are_neither_titles_nor_tags(catalogue):
    assert (
        catalogue("1,1999,Heat\n")
        == catalogue("1|Heat|03-May-1999|http://a.test|0\n")
        == [item("1", title="Heat")]
    )
    with pytest.raises(FileError, match="--items-title 3 --items-tags 2"):
        catalogue("".join(f"{n},Shelf {n % 3},Tale {n}\n" for n in range(30)))


def test_with_no_header_prices_pictures_codes_and_stories_are_no_titles_or_tags(catalogue):
    assert catalogue("1,Heat,$4.99\n") == catalogue("1,Heat,img/1.jpg\n") == [item("1", title="Heat")]
    assert catalogue("1,Heat,1995,Crime|Drama\n") == [item("1", title="Heat", tags=["Crime", "Drama"])]
    for row, advice in (
        ("{0},AB-{0},Tale {0}\n", "--items-title 3"),
        ("{0},Tale {0},Of {0} ships\n", "tags none"),
    ):
        with pytest.raises(FileError, match=advice):
            catalogue("".join(map(row.format, range(30))))


def test_row_numbers_that_nearly_are_the_ids_lose_to_the_ids(catalogue):
    text = "id,film_id,title,hidden\n" + "".join(f"{n},{n + 1},Tale {n},0.0\n" for n in range(30))
    events = "user,item\n" + "".join(f"a,{n + 1}\n" for n in range(30))
    assert catalogue(text, events)[0] == item("1", title="Tale 0", hidden=False, attributes={"id": 0})


def test_the_id_is_the_column_whose_values_are_the_events_items(catalogue):
    text, events = "id,book_id,title\n1,70,Emma\n2,2,Kim\n3,90,Ulysses\n", "user,book_id\na,1\na,2\nb,3\n"
    assert [event["item"] for event in catalogue(text, events)] == ["1", "2", "3"]
    assert catalogue(text, "user,game\na,Kim\n")[0]["item"] == "Emma"
    with pytest.raises(FileError, match="--items-id"):
        catalogue(text)


@pytest.mark.parametrize(
    ("text", "events", "message"),
    [
        ("item,title\n1,Up\n", "user,item\na,x\n", "Only 0 of the events' 1 items.*belong together"),
        ("item,ref,title\n1,x,Up\n", "user,item\na,x\n", "--items-id 2"),
        ("item,title\n7,Up\n80,Kim\n", "user,item\na,07\na,80\n", "leading zeros"),
        ("parent_asin,title\np,Up\nq,Kim\n", "user,asin,parent_asin\na,p,p\na,r,q\n", "--item parent_asin"),
        ("item,title\nx,Up\n", "x,ann,5\n", "--item 1 --user 2"),
        ("item,title\n70,Up\n", "70,12,5\n", "--item 1 --user 2"),
    ],
)
def test_ids_that_do_not_meet_stop_the_reading(catalogue, text, events, message):
    with pytest.raises(FileError, match=message):
        catalogue(text, events)


def test_each_file_has_its_own_encoding(catalogue):
    text, events = "item,title\né,Café\n".encode("cp1252"), "user,item\na,é\n"
    with pytest.raises(FileError, match="--items-encoding"):
        catalogue(text, events)
    assert catalogue(text, events, items_encoding="cp1252") == [item("é", title="Café")]
    assert catalogue(text, encoding="cp1252") == [item("é", title="Café")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8", "utf-8-sig"])
def test_one_flag_serves_two_files_of_one_encoding(catalogue, encoding):
    text, events = "item,title\né,Café\n".encode(encoding), "user,item\na,é\n".encode(encoding)
    assert catalogue(text, events, encoding=encoding) == [item("é", title="Café")]


def test_a_flag_that_was_meant_for_the_other_file_garbles_nothing(catalogue):
    text, events = "item,title\nx,Café\n", "user,item\nzoë,x\n"
    for files in ((text.encode("cp1252"), events), (text, events.encode("cp1252"))):
        with pytest.raises(FileError, match=r"is utf-8, not cp1252.*--items-encoding"):
            catalogue(*files, encoding="cp1252")


def test_a_decimal_comma_is_found_where_every_price_has_thousands(catalogue):
    assert catalogue("sku;price\nx;1\u00a0200,5\n") == [item("x", attributes={"price": 1200.5})]


@pytest.mark.parametrize(
    "prices",
    [
        ("1,500", "12.5"),
        ("$1,500.00", "$12.50"),
        ("1\u202f500 €", "12,50 €"),
        ("1.5E+03", "\uff11\uff12\uff0e\uff15"),
    ],
)
def test_a_price_is_a_number_however_it_is_written(catalogue, prices):
    found = catalogue("sku;title;price\nx;X;{}\ny;Y;{}\nTotal;;1512.5\n```\n".format(*prices))
    assert [event["attributes"]["price"] for event in found] == [1500, 12.5]
