"""The passwords and keys of a local stack."""

from pathlib import Path
from secrets import token_hex
from typing import Self

import msgspec

from freshrec.stack import write_private

FILE = "secrets.json"
_RANDOM_BYTES = 24


class Secrets(msgspec.Struct):
    kafka_password: str
    redis_password: str
    api_key: str
    admin_key: str

    @classmethod
    def of(cls, home: Path) -> Self:
        """Those kept in `home`. If none can be read, new ones are made: no data depends on them."""
        try:
            return msgspec.json.decode((home / FILE).read_bytes(), type=cls)
        except (FileNotFoundError, msgspec.DecodeError):
            secrets = cls(*(token_hex(_RANDOM_BYTES) for _ in cls.__struct_fields__))
            write_private(home / FILE, msgspec.json.encode(secrets))
            return secrets
