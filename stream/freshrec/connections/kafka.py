"""Connections to Kafka, and their failures in plain words."""

import logging
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from kafka import errors
from kafka.net.compat import KafkaNetClient

from freshrec.connections.address import address_of, local_stack
from freshrec.errors import FreshrecError, SettingsError, UnreachableError
from freshrec.settings import Settings

Client = TypeVar("Client")

BOOTSTRAP_MS = 3000
REQUEST_MS = 5000
LOGIN_ERRORS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)
# At debug level these print every request, the one that carries the password included.
WIRE_LOGGERS = ("kafka.net.connection", "kafka.protocol.parser", "aiokafka.conn")
# These warn of each login without TLS, although a login to the local stack never leaves the machine.
_LOGIN_LOGGERS = ("kafka.net.sasl.plain", "aiokafka.conn")


def kafka_address(settings: Settings) -> str:
    """The bootstrap servers, safe to print."""
    return address_of("kafka", settings)


def kafka_servers(settings: Settings) -> list[str]:
    return kafka_address(settings).split(",")


def aiokafka_options(settings: Settings) -> dict[str, Any]:
    """The keywords that say where Kafka is and how to log in. kafka-python calls them the same."""
    options: dict[str, Any] = {"bootstrap_servers": kafka_servers(settings), "security_protocol": "PLAINTEXT"}
    if not (settings.kafka and settings.kafka_sasl) and (stack := local_stack("kafka", settings)):
        settings = Settings(**stack.kafka_login)  # Whatever is set for other brokers does not apply to it.
        for name in _LOGIN_LOGGERS:
            logging.getLogger(name).addFilter(_not_about_tls)
    if settings.kafka_tls or settings.kafka_ca_file or settings.kafka_cert_file:
        options |= {"security_protocol": "SSL", "ssl_context": _tls(settings)}
    if settings.kafka_sasl:
        for name in WIRE_LOGGERS:
            logging.getLogger(name).addFilter(_above_debug)
        options |= {
            "security_protocol": f"SASL_{options['security_protocol']}",
            "sasl_mechanism": settings.kafka_sasl,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password,
        }
    return options


def kafka_options(settings: Settings) -> dict[str, Any]:
    """The keywords for any kafka-python client, with time-outs of a few seconds."""
    return aiokafka_options(settings) | {
        "client_id": "freshrec",
        "bootstrap_timeout_ms": BOOTSTRAP_MS,
        "request_timeout_ms": REQUEST_MS,
        "reconnect_backoff_max_ms": 1000,
    }


def connect_kafka(kind: Callable[..., Client], settings: Settings, **options: Any) -> Client:
    """A connected kafka-python client, such as `KafkaAdminClient`. The caller closes it."""
    networks: list[_Network] = []

    def network(**config: Any) -> _Network:
        networks.append(_Network(**config))
        return networks[-1]

    with kafka_errors(settings):
        try:
            client = kind(**kafka_options(settings) | options, kafka_client=network)
        except BaseException as error:
            # A client that fails to connect would leave its thread and sockets behind, at every retry.
            for unused in networks:
                cause = unused.last_failure
                unused.close()
                if cause and isinstance(error, errors.KafkaTimeoutError):
                    raise cause from None
            raise
    for connected in networks:
        connected.cluster._last_refresh_ms = 0  # Or its first question about a topic would wait for 100 ms.
    return client


class _Network(KafkaNetClient):
    """Keeps why bootstrapping fails, which kafka-python calls a time-out even for a wrong password."""

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        # kafka-python accepts this option and drops it, so asking about a deleted topic would make it anew.
        self.cluster.config["allow_auto_create_topics"] = False
        self.last_failure: BaseException | None = None
        self._hang_ups = 0
        self._get_connection = self._manager.get_connection
        self._manager.get_connection = self._watched_connection

    def _watched_connection(self, *node: Any, **options: Any) -> Any:
        if self._manager.bootstrapped:
            return self._get_connection(*node, **options)
        if self._hang_ups >= 3 or isinstance(self.last_failure, LOGIN_ERRORS):
            raise errors.SaslAuthenticationFailedError
        connection = self._get_connection(*node, **options)
        connection.close_future.add_errback(self._failed)
        connection._sasl_authenticate = partial(self._log_in, connection._sasl_authenticate)
        return connection

    async def _log_in(self, authenticate: Callable[..., Any], *arguments: Any) -> None:
        """A broker hangs up after a refusal, and kafka-python drops what arrives along with a hang-up."""
        try:
            await authenticate(*arguments)
        except errors.KafkaConnectionError:
            self._hang_ups += 1
            raise

    def _failed(self, error: BaseException) -> None:
        # The last attempt may simply run out of time, which says less than the one before.
        if not isinstance(error, errors.KafkaTimeoutError):
            self.last_failure = error


def _above_debug(record: logging.LogRecord) -> bool:
    return record.levelno > logging.DEBUG


def _not_about_tls(record: logging.LogRecord) -> bool:
    return "password in the clear" not in str(record.msg)


def _tls(settings: Settings) -> ssl.SSLContext:
    name = "kafka_ca_file"
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            name = "kafka_cert_file, kafka_key_file or kafka_key_password"
            # With no password at all, OpenSSL would ask for one on the terminal.
            password = settings.kafka_key_password or ""
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password)
    except OSError as error:
        raise SettingsError(f"{name}: cannot be used ({error.strerror}); name a readable PEM file") from None
    return context


@contextmanager
def kafka_errors(settings: Settings) -> Iterator[None]:
    """Turn kafka-python's errors into one line: `UnreachableError` where waiting may help."""
    try:
        yield
    except errors.KafkaError as error:
        raise kafka_failure(settings, error) from None


def kafka_failure(settings: Settings, error: BaseException) -> FreshrecError:
    try:
        where = f"Kafka at {kafka_address(settings)}"
    except UnreachableError as stopped:
        return stopped
    # The messages quote whole requests, so only the name of the innermost cause is kept.
    cause = [type(error).__name__, *re.findall(r"\b(?:[A-Z]\w+Error|E[A-Z]{5,})\b", str(error))][-1]
    if untrusted := re.search(r"certificate verify failed[^(]*", str(error)):
        return FreshrecError(f"{where} is not trusted ({untrusted[0].strip()}); check kafka_ca_file")
    if isinstance(error, LOGIN_ERRORS):
        return FreshrecError(f"{where} refused the login; check kafka_sasl, kafka_username, kafka_password")
    if "Authorization" in cause:
        return FreshrecError(f"{where} denied access ({cause}); give this user rights on {settings.topic}")
    if isinstance(error, errors.RetriableError):
        return UnreachableError(
            f"{where} does not answer ({cause}); start it, or correct the kafka setting and its TLS and SASL"
        )
    return FreshrecError(f"{where} refused a request ({cause}); its log may say why")
