"""A scripted HTTP/2 origin, with the handlers of harness.origin."""
import socket
import ssl
from contextlib import suppress
from http.client import HTTPMessage
from typing import Any, Iterable, Iterator

from harness.needs import need_module
from harness.origin import Handler, Origin, Reply, Request
from harness.pki import HOSTS, Authority


def _message(fields: Iterable[tuple[str, str]]) -> HTTPMessage:
    message = HTTPMessage()
    for name, value in fields:
        if not name.startswith(":") or name == ":authority":
            message["host" if name == ":authority" else name] = value
    return message


class H2Origin(Origin):
    """Replies take turns as their windows allow. A handler may return an HTTP/2 error code, with
    which its stream is reset."""

    def __init__(self, handler: Handler, authority: Authority, host: str = HOSTS[0]) -> None:
        need_module("h2.connection")
        self.never_indexed: set[str] = set()
        self.resets: list[int] = []
        self.bytes_sent = 0
        super().__init__(handler, authority.issue(host).context(["h2"]), host)

    def _serve(self, connection: socket.socket, handle: socket.socket) -> None:
        assert self.tls
        with suppress(OSError), handle, self.tls.wrap_socket(connection, server_side=True) as tls:
            _Session(self, tls).run()


class _Session:
    def __init__(self, origin: H2Origin, tls: ssl.SSLSocket) -> None:
        self.origin, self.tls, self.events = origin, tls, need_module("h2.events")
        settings = need_module("h2.config").H2Configuration(
            client_side=False, header_encoding="latin-1", validate_outbound_headers=False)
        self.h2 = need_module("h2.connection").H2Connection(settings)
        self.requests: dict[int, Request] = {}
        self.replies: dict[int, Iterator[None]] = {}

    def run(self) -> None:
        self.h2.initiate_connection()
        self.flush()
        while data := self.tls.recv(1 << 16):
            for event in self.h2.receive_data(data):
                self.take(event)
            for stream, steps in list(self.replies.items()):
                if next(steps, "done"):
                    del self.replies[stream]
            self.flush()

    def flush(self) -> None:
        self.tls.sendall(self.h2.data_to_send())

    def take(self, event: Any) -> None:
        if isinstance(event, self.events.RequestReceived):
            fields = dict(event.headers)
            self.origin.never_indexed |= {each[0] for each in event.headers if not each.indexable}
            self.requests[event.stream_id] = Request(
                fields[":method"], fields[":path"], _message(event.headers), b"", None, self.tls)
        elif isinstance(event, self.events.DataReceived):
            self.requests[event.stream_id].body += event.data
            self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, self.events.TrailersReceived):
            self.requests[event.stream_id].trailers = _message(event.headers)
        elif isinstance(event, self.events.StreamReset):
            self.origin.resets.append(event.error_code)
            self.replies.pop(event.stream_id, None)
        elif isinstance(event, self.events.StreamEnded):
            self.answer(event.stream_id, self.requests.pop(event.stream_id))

    def answer(self, stream: int, request: Request) -> None:
        self.origin.requests.append(request)
        reply = self.origin.handler(request)
        if reply is None:
            raise OSError("the handler closes the connection")
        if isinstance(reply, int):
            self.h2.reset_stream(stream, reply)
        else:
            self.replies[stream] = self.send(stream, request, reply)

    def send(self, stream: int, request: Request, reply: Reply) -> Iterator[None]:
        """Yields while the stream's window is shut."""
        fields = [(":status", str(reply.status)), *reply.headers.items()]
        if isinstance(reply.body, bytes):
            fields.append(("content-length", str(len(reply.body))))
        self.h2.send_headers(stream, fields)
        chunks = [reply.body] if isinstance(reply.body, bytes) else reply.body
        for chunk in [] if request.method == "HEAD" else chunks:
            rest = memoryview(chunk)
            while rest:
                while not (room := min(self.h2.local_flow_control_window(stream), 16384)):
                    yield
                self.h2.send_data(stream, bytes(rest[:room]))
                self.origin.bytes_sent += len(rest[:room])
                rest = rest[room:]
                self.flush()
        if reply.trailers:
            self.h2.send_headers(stream, list(reply.trailers.items()), end_stream=True)
        else:
            self.h2.end_stream(stream)
