import os

import pytest

from freshrec.api_client import ApiClient
from freshrec.errors import UnreachableError
from freshrec.settings import Settings
from freshrec.stack import StackRecord, Started


def test_the_local_stacks_server_is_never_asked_about_another_store(tmp_path):
    running = dict.fromkeys(("redis", "api"), Started.of(os.getpid()))
    record = StackRecord(
        "127.0.0.1:1", "redis://127.0.0.1:2/0", running, api="http://127.0.0.1:3", api_key="k"
    )
    record.prefix = "freshrec"
    record.write(tmp_path)
    for own in ({}, {"redis": "redis://localhost:2/0"}):
        ApiClient(Settings(home=tmp_path, **own), 1).close()
    for other in ({"prefix": "shop"}, {"redis": "redis://127.0.0.1:4/0"}, {"redis": "redis://cache:2/0"}):
        with pytest.raises(UnreachableError, match="set FRESHREC_API"):
            ApiClient(Settings(home=tmp_path, **other), 1)
