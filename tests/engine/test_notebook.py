"""Saving and loading a `Recommender`, and its lists as tables."""

import json
import subprocess
import sys
import zipfile

import pytest

from freshrec import FreshrecError, TopList
from freshrec_workers import Recommender
from freshrec_workers.engine import saved
from tests.models.ranking.streams import described, event, fed, planted

CATALOGUE = [
    described(
        f"t{t}-{r}", title=f"Item {r} of taste {t}", tags=[f"taste {t}"], attributes={"brand": f"b{r % 3}"}
    )
    for t in range(4)
    for r in range(40)
]
PAST = planted()
ERASED = [event("gone-for-good", "t0-1", 5), event("gone-for-good", "t0-2", 5)]
SPECIAL = [
    *ERASED,
    event(None, "t2-3", visitor="guest", type="cart"),
    event("u1", "t1-30", op="dismiss"),
    event("u2", "t2-31", op="shown"),
    event("u3", None, op="user", tags=["north"]),
    event("gone-for-good", None, op="erase"),
    described("t3-0", op="remove"),
    described("t3-1", vector=[0.5, -0.5]),
]
LOGIN = event("member", None, op="merge", visitor="guest")
FUTURE = planted(seed=1)[:400]


def answers(store):
    tops = store.recommend_many(f"u{n}" for n in range(0, 120, 3))
    tops += [store.popular("taste 1"), store.similar("t0-0"), store.recommend(visitor="guest")]
    tops.append(store.recommend("u1", where="brand=b1", k=60))
    return [(top.items, top.scores, top.because) for top in tops], store.predict("u5", "t1-9")


@pytest.fixture
def pair(tmp_path):
    store = fed([*CATALOGUE, *PAST, *SPECIAL], step=97, k=12)
    store.recommend(where="brand=b1")
    store.save(tmp_path / "shop.freshrec")
    return store, tmp_path / "shop.freshrec"


def test_a_loaded_recommender_gives_the_same_lists_and_goes_on_learning_the_same(pair):
    store, path = pair
    before, loaded = answers(store), Recommender.load(path)
    assert answers(loaded) == before
    for one in (store, loaded):
        one.apply([LOGIN, *ERASED, *FUTURE, described("new", tags=["taste 1"], ts=FUTURE[-1]["ts"])])
    assert answers(loaded) == answers(store) != before


def test_another_process_gets_the_same_filtered_list(pair):
    store, path = pair
    code = f"""from freshrec_workers import Recommender
print(Recommender.load({str(path)!r}).recommend('u1', where='brand=b1').items)"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == str(store.recommend("u1", where="brand=b1").items)


@pytest.mark.parametrize("cause", ["settings", "version"])
def test_with_other_settings_or_code_it_learns_anew_and_keeps_visits_and_erasures(pair, cause, monkeypatch):
    store, path = pair
    if cause == "version":
        monkeypatch.setattr(saved, "_code_digest", lambda: "another")
        with pytest.warns(UserWarning, match="learn anew"):
            loaded = Recommender.load(path)
    else:
        loaded = Recommender.load(path, neighbours=7)
    assert len(loaded.recommend("u0").items) == 12
    assert loaded.predict("u5", "t1-9", "baseline") == pytest.approx(store.predict("u5", "t1-9", "baseline"))
    assert set(loaded.recommend("u1", k=500).items) == set(store.recommend("u1", k=500).items)
    loaded.apply([LOGIN, *ERASED])
    assert loaded.recommend("gone-for-good").source == "popular"
    assert loaded.recommend("member").source == "user"
    assert "t2-3" not in loaded.recommend("member", k=500).items


def test_the_file_is_private_and_holds_no_pickle_and_no_erased_id(pair):
    _, path = pair
    assert [file.name for file in path.parent.iterdir()] == [path.name]
    assert path.stat().st_mode & 0o077 == 0
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    assert json.loads(entries["freshrec.json"])["format"] == 1
    assert not any(b"gone-for-good" in entry for entry in entries.values())
    assert not any(b"'|O'" in entry[:2000] for name, entry in entries.items() if name.endswith(".npy"))


def test_a_damaged_or_newer_file_is_refused_with_the_cause(pair, monkeypatch):
    _, path = pair
    with monkeypatch.context() as patch, pytest.raises(FreshrecError, match="upgrade"):
        patch.setattr(saved, "FORMAT", 0)
        Recommender.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(FreshrecError, match="damaged"):
        Recommender.load(path)


def test_an_export_opens_as_a_recommender(tmp_path):
    path = tmp_path / "export.jsonl"
    lines = [
        {name: value for name, value in e.items() if value is not None} for e in CATALOGUE + PAST + SPECIAL
    ]
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    loaded = Recommender.load(path, k=5)
    assert len(loaded.recommend("u0").items) == 5
    assert loaded.recommend("gone-for-good").source == "popular"


def test_a_list_prints_as_a_table_in_which_titles_stay_text():
    title = "<b>Lamp</b>\x1b[2J"
    store = fed([described("x", title="Desk"), described("y", title=title), event("A", "x"), event("B", "y")])
    top = store.recommend("A")
    assert top == TopList(top.items, top.scores, top.because, top.updated)
    assert [line.split()[:3] for line in str(top.without("z")).splitlines()] == [
        ["rank", "item", "title"],
        ["1", "y", "<b>Lamp</b>"],
    ]
    assert "\x1b" not in str(top)
    assert "<td>&lt;b&gt;Lamp" in top._repr_html_()
    columns = store.recommend_many(["A", "B"]).to_dict()
    assert (columns["user"], columns["rank"], columns["title"]) == (["A", "B"], [1, 1], [title, "Desk"])
