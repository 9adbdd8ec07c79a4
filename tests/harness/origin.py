"""A scripted HTTP/1.1 origin on loopback that remembers every request."""
import io
import json
import socket
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPMessage, parse_headers
from typing import Callable, Iterable, Mapping, Optional, Union


@dataclass
class Request:
    method: str
    target: str
    headers: HTTPMessage
    body: bytes
    trailers: Optional[HTTPMessage]
    connection: socket.socket  # for a handler that writes bytes of its own and returns None

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


@dataclass
class Reply:
    """A body that is not bytes is sent as chunks, each as soon as it is produced."""
    body: Union[bytes, Iterable[bytes]] = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    trailers: Mapping[str, str] = field(default_factory=dict)
    phrase: str = "OK"


Handler = Callable[[Request], Optional[Reply]]


def echo(request: Request) -> Reply:
    """Answers with the request as JSON, as a careless origin might."""
    seen = {"method": request.method, "target": request.target,
            "headers": {name.lower(): value for name, value in request.headers.items()},
            "body": request.body.decode("latin-1")}
    return Reply(json.dumps(seen).encode() + b"\n", headers={"Content-Type": "application/json"})


def _lines(fields: Mapping[str, str]) -> bytes:
    return "".join(f"{name}: {value}\r\n" for name, value in fields.items()).encode("latin-1")


def _read_request(connection: socket.socket, reader: io.BufferedReader) -> Request:
    method, target, _ = reader.readline().decode("latin-1").split(" ")
    headers = parse_headers(reader)
    if headers.get("Expect", "").lower() == "100-continue":
        connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    if headers.get("Transfer-Encoding", "").lower() != "chunked":
        body = reader.read(int(headers.get("Content-Length", 0)))
        return Request(method, target, headers, body, None, connection)
    chunks = []
    while size := int(reader.readline(), 16):
        chunks.append(reader.read(size))
        reader.readline()
    return Request(method, target, headers, b"".join(chunks), parse_headers(reader), connection)


def _send(request: Request, reply: Reply) -> None:
    head = f"HTTP/1.1 {reply.status} {reply.phrase}\r\n".encode("latin-1") + _lines(reply.headers)
    if isinstance(reply.body, bytes):
        head += b"Content-Length: %d\r\n\r\n" % len(reply.body)
        request.connection.sendall(head + (b"" if request.method == "HEAD" else reply.body))
        return
    request.connection.sendall(head + b"Transfer-Encoding: chunked\r\n\r\n")
    for chunk in filter(None, reply.body):
        request.connection.sendall(b"%x\r\n%s\r\n" % (len(chunk), chunk))
    request.connection.sendall(b"0\r\n" + _lines(reply.trailers) + b"\r\n")


class Origin:
    """`handler` runs on the connection's thread. Returning None closes the connection."""

    def __init__(self, handler: Handler, tls: Optional[ssl.SSLContext], host: str,
                 address: tuple[str, int] = ("127.0.0.1", 0)) -> None:
        self.handler, self.tls, self.host = handler, tls, host
        self.requests: list[Request] = []
        self.connections: list[socket.socket] = []
        self.listener = socket.create_server(address, backlog=1024)
        self.port: int = self.listener.getsockname()[1]
        self.authority = f"{host}:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.authority}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        for each in [self.listener, *self.connections]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self.listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections.append(connection.dup())
                threading.Thread(target=self._serve, args=(connection, self.connections[-1]),
                                 daemon=True).start()

    def _serve(self, connection: socket.socket, handle: socket.socket) -> None:
        with suppress(OSError, ValueError), handle:
            if self.tls:
                connection = self.tls.wrap_socket(connection, server_side=True)
            with connection, connection.makefile("rb") as reader:
                while reader.peek(1):
                    request = _read_request(connection, reader)
                    self.requests.append(request)
                    reply = self.handler(request)
                    if reply is None:
                        return
                    _send(request, reply)
