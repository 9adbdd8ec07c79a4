"""Raw tunnels through the gateway, and servers that speak no HTTP."""
import socket
import threading
from contextlib import suppress
from typing import Callable

from harness.gateway import Sandbox
from harness.pki import HOSTS


def read_head(connection: socket.socket) -> bytes:
    """A byte at a time, so that nothing after the head is taken."""
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head


def read_all(connection: socket.socket) -> bytes:
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def ask_tunnel(sandbox: Sandbox, authority: str) -> tuple[socket.socket, bytes]:
    """The connection, and the head that answered its CONNECT."""
    connection = socket.create_connection(("127.0.0.1", sandbox.port), timeout=30)
    connection.sendall(f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n".encode())
    return connection, read_head(connection)


def open_tunnel(sandbox: Sandbox, authority: str) -> socket.socket:
    connection, head = ask_tunnel(sandbox, authority)
    assert head.startswith(b"HTTP/1.1 200"), head
    return connection


def open_tls(sandbox: Sandbox, authority: str) -> socket.socket:
    """An inspected connection, for a test to write HTTP/1.1 on by itself."""
    return sandbox.tls.wrap_socket(open_tunnel(sandbox, authority),
                                   server_hostname=authority.partition(":")[0])


class TcpServer:
    """Calls `serve` on a thread for each connection, and closes it afterwards."""

    def __init__(self, serve: Callable[[socket.socket], object], host: str = HOSTS[0]) -> None:
        self.serve, self.accepted = serve, 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        self.authority = f"{host}:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> "TcpServer":
        return self

    def __exit__(self, *_: object) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self.listener.accept()
                self.accepted += 1
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError), connection:
            self.serve(connection)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 18):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def forwarder(connect: Callable[[], socket.socket]) -> TcpServer:
    """For clients that know no proxy: a port that leads to wherever `connect` does."""
    def forward(client: socket.socket) -> None:
        with connect() as onward:
            threading.Thread(target=_copy, args=(client, onward), daemon=True).start()
            _copy(onward, client)

    return TcpServer(forward)
