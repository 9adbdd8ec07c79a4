"""Clients that send exactly the bytes or frames that a test gives them."""
import http.client
import socket
import ssl
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Callable, Optional, Sequence

from harness.gateway import Answer, Sandbox
from harness.needs import need_module
from harness.tunnels import open_tunnel

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = (
    0, 1, 3, 4, 6, 7, 8, 9)
END_STREAM, END_HEADERS = 1, 4
Pairs = Sequence[tuple[str, str]]


def dial(sandbox: Sandbox) -> socket.socket:
    return socket.create_connection(("127.0.0.1", sandbox.port), timeout=30)


class _Unbuffered:
    """Keeps http.client from reading past its own reply."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection

    def makefile(self, _: str) -> Any:
        return self.connection.makefile("rb", buffering=1)


def read_answer(connection: socket.socket, method: str = "GET") -> Answer:
    source: Any = _Unbuffered(connection)
    reply = http.client.HTTPResponse(source, method=method)
    reply.begin()
    return Answer(reply.status, reply.headers, reply.read())


def ask(connection: socket.socket, request: str) -> Answer:
    connection.sendall(request.encode("latin-1"))
    return read_answer(connection, request.partition(" ")[0])


def is_closed(connection: socket.socket) -> bool:
    """Waits for a byte or the end."""
    try:
        return connection.recv(1) == b""
    except (ConnectionError, ssl.SSLError):
        return True


@dataclass
class Call:
    headers: dict[str, str] = field(default_factory=dict)
    trailers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    granted: int = 0  # by WINDOW_UPDATE
    has_ended: bool = False
    reset: Optional[int] = None


class Frames:
    """An HTTP/2 client that checks nothing that it sends, and opens no window by itself."""

    def __init__(self, sandbox: Sandbox, authority: str, tls: bool = True) -> None:
        hpack = need_module("hpack")
        self.socket = open_tunnel(sandbox, authority)
        if tls:
            context = ssl.create_default_context(cadata=sandbox.gateway.ca_pem)
            context.set_alpn_protocols(["h2"])
            self.socket = context.wrap_socket(self.socket,
                                              server_hostname=authority.partition(":")[0])
        self.authority, self.reader = authority, self.socket.makefile("rb")
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder(1 << 20)
        self.calls: dict[int, Call] = {}
        self.settings: dict[int, int] = {}
        self.goaway: Optional[int] = None
        self.block, self.is_closed = b"", False
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.send(SETTINGS, 0, 0)
        self.until(lambda: self.settings)
        self.send(SETTINGS, 1, 0)

    def send(self, kind: int, flags: int, stream: int, payload: bytes = b"") -> None:
        with suppress(ConnectionError, ssl.SSLError):
            self.socket.sendall(len(payload).to_bytes(3, "big")
                                + struct.pack(">BBI", kind, flags, stream) + payload)

    def send_fields(self, stream: int, pairs: Pairs, flags: int) -> None:
        block, kind = self.encoder.encode(pairs, huffman=False), HEADERS
        while len(block) > 16384:
            self.send(kind, flags, stream, block[:16384])
            block, kind, flags = block[16384:], CONTINUATION, 0
        self.send(kind, flags | END_HEADERS, stream, block)

    def open(self, path: str = "/", fields: Pairs = (), ends: bool = True, **pseudo: str) -> int:
        stream = 2 * len(self.calls) + 1
        self.calls[stream] = Call()
        start = {"method": "GET", "scheme": "https", "authority": self.authority, "path": path,
                 **pseudo}
        self.send_fields(stream, [*((f":{name}", value) for name, value in start.items()), *fields],
                         END_STREAM if ends else 0)
        return stream

    def finish(self, stream: int) -> Call:
        call = self.calls[stream]
        self.until(lambda: call.has_ended or call.reset is not None)
        return call

    def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            assert not self.is_closed, f"closed, with GOAWAY {self.goaway}"
            self._read_frame()

    def _read_frame(self) -> None:
        header = self.reader.read(9)
        self.is_closed = len(header) < 9
        if self.is_closed:
            return
        kind, flags, stream = struct.unpack(">BBI", header[3:])
        payload = self.reader.read(int.from_bytes(header[:3], "big"))
        call = self.calls.get(stream, Call())
        if kind == SETTINGS:
            self.settings.update(struct.iter_unpack(">HI", payload))
        elif kind == GOAWAY:
            self.goaway = int.from_bytes(payload[4:8], "big")
        elif kind == RST_STREAM:
            call.reset = int.from_bytes(payload, "big")
        elif kind == WINDOW_UPDATE:
            call.granted += int.from_bytes(payload, "big")
        elif kind == DATA:
            call.body += payload
        elif kind in (HEADERS, CONTINUATION):
            self.block += payload
            if flags & END_HEADERS:
                is_final = call.headers.get(":status", "1") >= "2"
                (call.trailers if is_final else call.headers).update(
                    self.decoder.decode(self.block))
                self.block = b""
        call.has_ended |= kind in (DATA, HEADERS) and bool(flags & END_STREAM)
