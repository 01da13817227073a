import gzip
import json
import os
import tomllib
from html.parser import HTMLParser

import pytest

from freshrec.settings import Settings
from tests.evaluation.histories import as_csv, tastes

CSV = as_csv(tastes(600))
HOSTILE = "<script>alert(1)</script>\x1b[2J"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_evaluate_prints_tables_and_writes_a_page_in_which_users_text_stays_text(freshrec, tmp_path):
    (tmp_path / "<b>.csv").write_text(CSV.replace("time", f"time,{HOSTILE}") + "ann@shop,x,bad,1600000000\n")
    done = freshrec("evaluate", "<b>.csv", "--folds", "3", "--report", "page.html", timeout=600)
    assert done.returncode == 0, done.stderr
    assert "\x1b" not in done.stdout
    page = Page((tmp_path / "page.html").read_text())
    for words in (
        "nDCG@10",
        "trending",
        "item-knn",
        "MAE",
        "Cross-validation",
        "rating not a number: 1",
        "<b>.csv",
    ):
        assert words in done.stdout
        assert words in page.text
    assert HOSTILE in page.text
    assert "ann@shop" in done.stdout and "ann@shop" not in page.text
    assert page.tags.count("svg") == 3
    assert not {"script", "b", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes


def test_evaluate_reads_packed_interactions_from_standard_input(freshrec):
    done = freshrec(
        "evaluate", "-", "--rating", "none", "--json", input=gzip.compress(CSV.encode()), text=False
    )
    found = json.loads(done.stdout)
    assert found["files"][0]["events"] == 600
    assert list(found["lists"]) == ["learned", "popular", "trending"]
    assert 0 < found["lists"]["learned"]["ndcg"]["value"] < 1
    assert found["ratings"] == {}


def test_what_tune_prints_is_a_settings_file(freshrec):
    done = freshrec("tune", "-", "--seconds", "1", "--k", "7", "--scale", "1,5", input=CSV)
    assert done.returncode == 0, done.stderr
    assert "RMSE" in done.stdout and "nDCG@10" in done.stdout
    settings = Settings(**tomllib.loads(done.stdout))
    assert (settings.k, settings.scale) == (7, (1, 5))


@pytest.mark.parametrize("command", ["load", "evaluate", "tune"])
def test_an_ambiguous_file_is_one_line_that_names_the_flag(freshrec, command):
    done = freshrec(command, "-", input="a,x,4,01/02/2024\n")
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    assert "--time-format day-first" in line


def test_a_dry_run_needs_no_services(freshrec):
    done = freshrec("load", "-", "--dry-run", "--json", "--where", "rating>=0", "--header", input=CSV)
    found = json.loads(done.stdout)
    assert (found["sent"], found["files"][0]["events"], found["files"][0]["scale"]) == (0, 600, [1, 5])
    assert [event["ts"] for event in found["first"]][:1] == found["files"][0]["span"][:1]


def test_loading_again_changes_nothing_and_undoes_no_erase(
    freshrec, settings, start_worker, redis_client, tmp_path
):
    start_worker(settings)
    (tmp_path / "ratings.csv").write_text("a,x,2\na,y,4\nb,x,5\na,x,3\nc,z,5\n")
    (tmp_path / "items.csv").write_text("item,title\nx,Up\n")

    def load_and_export(name):
        done = freshrec(
            "load", "ratings.csv", "--items", "items.csv", "--wait", settings=settings, timeout=600
        )
        assert done.returncode == 0, done.stderr
        assert redis_client.exists(f"{settings.prefix}:top:a")
        assert freshrec("export", name, settings=settings).returncode == 0
        return [json.loads(line) for line in sorted((tmp_path / name).read_text().splitlines())]

    first = load_and_export("first.jsonl")
    ratings = {(event["user"], event["item"]): event["rating"] for event in first if "rating" in event}
    assert ratings == {("a", "x"): 3, ("a", "y"): 4, ("b", "x"): 5, ("c", "z"): 5}
    freshrec("erase", "b", settings=settings)
    second = load_and_export("second.jsonl")
    assert [e for e in second if e.get("op") != "erased"] == [e for e in first if e.get("user") != "b"]


def test_an_export_into_a_pipe_leaves_the_pipe_in_place(freshrec, settings, start_worker, tmp_path):
    start_worker(settings)
    assert freshrec("load", "-", "--wait", input="a,x,2\n", settings=settings, timeout=300).returncode == 0
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reading:
        assert freshrec("export", pipe, settings=settings).returncode == 0
        assert json.loads(reading.read())["rating"] == 2
    assert pipe.is_fifo()


@pytest.mark.parametrize("arguments", [["--bogus"], [], ["-", "--decimal", "dot"]])
def test_a_usage_error_is_one_line(freshrec, arguments):
    done = freshrec("load", *arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
