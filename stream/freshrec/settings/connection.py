"""Settings that say where Kafka and Redis are, and how to log in to them."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from freshrec.settings.base import Group
from freshrec.settings.secrets import Secret, SecretUrl


def _joined(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def _servers(text: str) -> str:
    servers = [server.strip() for server in text.split(",")]
    for server in servers:
        match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", server)
        if not match or not 0 < int(match[1]) < 65536:
            raise ValueError("should be host:port, or several with commas between them")
    return ",".join(servers)


def _redis_url(text: str) -> SecretUrl:
    try:
        url = urlsplit(text)
        # An @ after the host means that part of a password is about to be taken for an address.
        located = url.path if url.scheme == "unix" else url.hostname and url.port != 0
        numbered = url.scheme == "unix" or re.fullmatch(r"/?[0-9]*", url.path)
        valid = bool(located and numbered) and "@" not in url.path + url.query + url.fragment
    except ValueError:
        valid = False
    if not valid or not text.startswith(("redis://", "rediss://", "unix://")):
        raise ValueError(
            "should be a URL like redis://user:password@host:6379/0, the password percent-encoded"
        )
    return SecretUrl(text)


def _name(text: str) -> str:
    # These are Kafka's rules for a topic. Having no colon, no prefix can reach into another's keys.
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", text) or text in (".", ".."):
        raise ValueError("should be 1 to 200 letters, digits, dots, dashes and underscores")
    return text


def _absolute(path: Path) -> Path:
    return path.expanduser().absolute()


Servers = Annotated[str, BeforeValidator(_joined), AfterValidator(_servers)]
Name = Annotated[str, AfterValidator(_name)]
Password = Annotated[str, AfterValidator(Secret)]
AbsolutePath = Annotated[Path, AfterValidator(_absolute)]


class ConnectionSettings(Group):
    kafka: Servers | None = None
    """Kafka's bootstrap servers, as `host:port,host:port`. Unset, the stack that `freshrec up` started."""
    redis: Annotated[str, AfterValidator(_redis_url)] | None = None
    """Redis, as `redis://user:password@host:port/db`. For TLS use `rediss://`, and add
    `?ssl_ca_certs=FILE` for your own authority. It may name any node of a Redis Cluster. Unset, the stack
    that `freshrec up` started."""
    topic: Name = "ratings"
    """The Kafka topic that carries events."""
    prefix: Name = "freshrec"
    """The start of every Redis key. Deployments with different prefixes share nothing."""
    home: AbsolutePath = Field(default_factory=lambda: user_data_path("freshrec"))
    """Where `freshrec up` keeps data and logs. Unset, `freshrec` in the user's data folder."""
    kafka_tls: bool = False
    """Reach Kafka over TLS, checking its certificate and name. Naming a certificate below turns it on too."""
    kafka_ca_file: AbsolutePath | None = None
    """The PEM certificates of the authority that signed Kafka's. Unset, those that the system trusts."""
    kafka_cert_file: AbsolutePath | None = None
    """The client's PEM certificate, where Kafka asks for one."""
    kafka_key_file: AbsolutePath | None = None
    """Its private key, unless the certificate's file holds it."""
    kafka_key_password: Password | None = None
    """The password of that key."""
    kafka_sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    """How to log in to Kafka."""
    kafka_username: str | None = None
    """The user to log in as."""
    kafka_password: Password | None = None
    """That user's password."""
    redis_sentinels: Servers | None = None
    """Sentinels, as `host:port,host:port`. The host in `redis` is then the name of the master they watch."""
    redis_sentinel_username: str | None = None
    """The ACL user for the Sentinels themselves."""
    redis_sentinel_password: Password | None = None
    """The password for the Sentinels themselves."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name, needs in [
            ("kafka_sasl", "kafka_username"),
            ("kafka_sasl", "kafka_password"),
            ("kafka_username", "kafka_sasl"),
            ("kafka_password", "kafka_sasl"),
            ("kafka_key_file", "kafka_cert_file"),
            ("redis_sentinels", "redis"),
        ]:
            if getattr(self, name) and not getattr(self, needs):
                raise ValueError(f"{name}: needs {needs} to be set too")
        return self
