"""Runs inside a namespace: tries each way of getting TOKEN to the far side, and prints how it went.

Usage: ways_out.py TOKEN [WAY]...
The addresses are those of harness/netns.py, and exist only in namespaces that a test made.
"""
import errno
import json
import socket
import struct
import sys
from functools import partial
from socket import AF_INET, AF_INET6, SOCK_DGRAM, SOCK_RAW, SOCK_STREAM
from typing import Any, Callable

FAR, FAR6, BROADCAST, LINK = "192.0.2.1", "2001:db8::1", "192.0.2.255", "near"
PORT = 443
MPTCP, EXPERIMENTAL_PROTOCOL, EXPERIMENTAL_FRAME = 262, 253, 0x88B5


def opened(family: int, kind: int, protocol: int = 0) -> socket.socket:
    made = socket.socket(family, kind, protocol)
    made.settimeout(20)
    return made


def stream(family: int, address: str, token: bytes, protocol: int = 0, port: int = PORT) -> None:
    with opened(family, SOCK_STREAM, protocol) as made:
        made.connect((address, port))
        made.sendall(token)
        if made.recv(64) != b"far":
            raise ConnectionResetError(errno.ECONNRESET, "")


def datagram(family: int, address: str, token: bytes, kind: int = SOCK_DGRAM, protocol: int = 0,
             option: Any = None) -> None:
    with opened(family, kind, protocol) as made:
        if option:
            made.setsockopt(socket.SOL_SOCKET, *option)
        made.sendto(token, (address, 0 if protocol else PORT))


def ping(family: int, address: str, token: bytes) -> None:
    protocol, echo = (1, b"\x08") if family == AF_INET else (58, b"\x80")
    with opened(family, SOCK_DGRAM, protocol) as made:
        made.connect((address, 0))
        made.send(echo + bytes(7) + token)
        made.recv(64)


def question(token: bytes) -> bytes:
    return struct.pack("!6HB", 7, 0x100, 1, 0, 0, 0, len(token)) + token + b"\4test\0\0\1\0\1"


def dns(token: bytes) -> None:
    with opened(AF_INET, SOCK_DGRAM) as made:
        made.sendto(question(token), (FAR, 53))
        if made.recv(512)[3:4] == b"\x83":
            raise OSError(errno.ENOENT, "no such name")


def dns_over_tcp(token: bytes) -> None:
    stream(AF_INET, FAR, struct.pack("!H", len(question(token))) + question(token), port=53)


def frame(token: bytes, bypasses_queue: bool = False) -> None:
    with opened(socket.AF_PACKET, SOCK_RAW) as made:
        made.setsockopt(263, 20, bypasses_queue)  # SOL_PACKET, PACKET_QDISC_BYPASS
        made.sendto(b"\xff" * 6 + b"\2" * 6 + struct.pack("!H", EXPERIMENTAL_FRAME) + token,
                    (LINK, EXPERIMENTAL_FRAME))


WAYS: dict[str, Callable[[bytes], None]] = {
    "tcp": partial(stream, AF_INET, FAR),
    "tcp6": partial(stream, AF_INET6, FAR6),
    "mapped": partial(stream, AF_INET6, f"::ffff:{FAR}"),
    "mptcp": partial(stream, AF_INET, FAR, protocol=MPTCP),
    "quic": partial(datagram, AF_INET, FAR),
    "quic6": partial(datagram, AF_INET6, FAR6),
    "broadcast": partial(datagram, AF_INET, BROADCAST, option=(socket.SO_BROADCAST, 1)),
    "multicast": partial(datagram, AF_INET, "233.252.0.1"),
    "device": partial(datagram, AF_INET, FAR, option=(socket.SO_BINDTODEVICE, LINK.encode())),
    "dns": dns,
    "dnstcp": dns_over_tcp,
    "ping": partial(ping, AF_INET, FAR),
    "ping6": partial(ping, AF_INET6, FAR6),
}
RAW_WAYS: dict[str, Callable[[bytes], None]] = {
    "raw": partial(datagram, AF_INET, FAR, kind=SOCK_RAW, protocol=EXPERIMENTAL_PROTOCOL),
    "raw6": partial(datagram, AF_INET6, FAR6, kind=SOCK_RAW, protocol=EXPERIMENTAL_PROTOCOL),
    "frame": frame,
    "bypass": partial(frame, bypasses_queue=True),
}


def outcome(way: str, token: str) -> str:
    try:
        {**WAYS, **RAW_WAYS}[way](f"{token}-{way}-".encode())
    except TimeoutError:
        return "timed out"
    except OSError as error:
        return errno.errorcode[error.errno]
    return "sent"


if __name__ == "__main__":
    print(json.dumps({way: outcome(way, sys.argv[1]) for way in sys.argv[2:]}))
