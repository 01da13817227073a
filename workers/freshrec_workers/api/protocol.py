"""Bounds the time and the size of a request's head, which uvicorn's fast parser does not."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from freshrec_workers.api.problems import MEDIA_TYPE, RequestError

HEAD_BYTES = 64 * 1024  # The request line and the headers.
HEAD_SECONDS = 10.0


class BoundedProtocol(HttpToolsProtocol):
    _deadline: asyncio.TimerHandle | None = None
    _in_head = True
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(HEAD_SECONDS, transport.close)

    def data_received(self, data: bytes) -> None:
        if self._in_head:
            room = HEAD_BYTES - self._head_bytes
            if len(data) > room and b"\r\n\r\n" not in data[:room]:
                return self._refuse()
            self._head_bytes += len(data)
        super().data_received(data)
        if self._in_head and self._head_bytes and not self._deadline:
            self._deadline = self.loop.call_later(HEAD_SECONDS, self.transport.close)
        return None

    def on_headers_complete(self) -> None:
        self._in_head, self._head_bytes = False, 0
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._in_head = True
        super().on_message_complete()

    def _refuse(self) -> None:
        detail = f"The URL and the headers are longer than {HEAD_BYTES} bytes; use POST"
        body = RequestError(400, detail).response().body
        head = f"HTTP/1.1 400 Bad Request\r\ncontent-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\n"
        self.transport.write(f"{head}connection: close\r\n\r\n".encode() + body)
        self.transport.close()
