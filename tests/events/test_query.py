"""The rules for a query's arguments, its conditions, and the settings that hold them."""

from dataclasses import asdict

import msgspec
import numpy as np
import pydantic
import pytest

from freshrec.conditions import InvalidConditionError, parse_condition
from freshrec.errors import SettingsError
from freshrec.lists import ItemDetails, TopList, to_json
from freshrec.query import InvalidQueryError, Query, to_query
from freshrec.settings import EngineSettings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Price in USD <> 2e1", ("Price in USD", "!=", [("2e1", 20)])),
        ("zip == '01234'", ("zip", "=", [("01234", None)])),
        ("show=Tom and Jerry", ("show", "=", [("Tom and Jerry", None)])),
        ("brand NOT IN ('a,b', O'Brien, 3)", ("brand", "!=", [("a,b", None), ("O'Brien", None), ("3", 3)])),
        ("code in 'x=y'", ("code", "=", [("x=y", None)])),
    ],
)
def test_a_condition_is_a_name_an_operator_and_values(text, expected):
    name, operator, values = parse_condition(text)
    assert (name, operator, list(values)) == expected


@pytest.mark.parametrize(
    "text",
    ["price", "=3", "a<", "a=>3", "1<a<3", "a=1 and b=2", "a in x or b=2", "a in x,,y", "a=" + "x" * 5000],
)
def test_anything_but_one_comparison_is_refused(text):
    with pytest.raises(InvalidConditionError):
        parse_condition(text)


def test_arguments_may_be_as_python_programs_have_them():
    query = to_query({"user": np.int64(4), "among": np.arange(2), "exclude": {7}, "tags": "a", "k": None})
    assert query == Query(user="4", among=["0", "1"], exclude=["7"], tags=["a"])


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"tag": "a"}, "did you mean tags"),
        ({"k": 0}, "^k: "),
        ({"k": 10, "offset": 991}, "first 1000"),
        ({"among": range(1001)}, "^among: .*1000"),
        ({"user": True}, "^user: "),
        ({"visitor": "é" * 200}, "^visitor: longer"),
        ({"exclude_seen": ["bought"]}, "^exclude_seen: .*purchase"),
        ({"where": ["price"]}, "^where: 'price'"),
    ],
)
def test_a_bad_argument_is_named(arguments, reason):
    with pytest.raises(InvalidQueryError, match=reason):
        to_query(arguments)


def test_settings_take_types_and_named_queries():
    settings = EngineSettings(exclude_seen="cart,purchase", lists={"garden": {"tags": ["garden"], "k": 10}})
    assert settings.exclude_seen == ["cart", "purchase"]
    assert settings.named_queries == {"garden": Query(tags=["garden"], k=10)}
    for lists in ({"a:b": {}}, {"mine": {"user": "42"}}, {"cheap": {"where": ["price"]}}):
        with pytest.raises(SettingsError, match=r"^lists: "):
            EngineSettings(lists=lists)


def test_a_list_is_plain_data_to_a_web_framework_and_to_redis():
    top = TopList(["a", "b"], [2.0, 1.0], ["x", None], 5.0, details=[ItemDetails("A"), ItemDetails("B")])
    assert pydantic.TypeAdapter(TopList).dump_python(top, mode="json") == asdict(top)
    assert msgspec.json.decode(to_json(top), type=TopList) == top
    assert top.without("a") == TopList(["b"], [1.0], [None], 5.0, details=[ItemDetails("B")])
