"""One HTTP/2 connection through the gateway."""
import socket
import time
from typing import Any

from harness.needs import need_module
from proxies import Relays


class Client:
    """It never makes room for more of a stream, so a large download stalls."""

    def __init__(self, relays: Relays) -> None:
        self.authority, self.placeholder = relays.origin.authority, relays.placeholder
        relays.gateway.tls.set_alpn_protocols(["h2"])
        tunnel = relays.gateway.connection(relays.origin.url)
        tunnel.connect()
        self.socket: socket.socket = tunnel.sock
        self.events = need_module("h2.events")
        self.session: Any = need_module("h2.connection").H2Connection()
        self.session.initiate_connection()
        self.session.increment_flow_control_window(1 << 30)

    def start(self, path: str) -> int:
        stream: int = self.session.get_next_available_stream_id()
        head = {":method": "GET", ":scheme": "https", ":path": path, ":authority": self.authority,
                "authorization": f"Bearer {self.placeholder}"}
        self.session.send_headers(stream, list(head.items()), end_stream=True)
        self.socket.sendall(self.session.data_to_send())
        return stream

    def fetch(self, path: str, count: int = 1) -> None:
        """Makes `count` requests at once, and waits for their replies."""
        waiting = {self.start(path) for _ in range(count)}
        while waiting:
            received = self.socket.recv(65536)
            assert received, "the gateway closed the connection"
            for event in self.session.receive_data(received):
                if isinstance(event, self.events.ResponseReceived):
                    assert (b":status", b"200") in event.headers, event.headers
                elif isinstance(event, self.events.StreamEnded):
                    waiting.discard(event.stream_id)

    def round_trip_us(self) -> float:
        began = time.perf_counter()
        self.fetch("/small")
        return (time.perf_counter() - began) * 1e6
