"""nginx and Node read what postern forwards as postern judged it: the same requests, no more, and
none that reaches outside the allowed paths."""
import json
import random
import socket
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from harness.gateway import allow
from harness.needs import need
from harness.processes import free_port, wait_until
from harness.raw import ask, dial
from harness.tunnels import read_all

NODE_ORIGIN = """
const [port, log] = process.argv.slice(1);
require("http").createServer((request, response) => {
  const read = new URL("http://host" + request.url).pathname;
  require("fs").appendFileSync(log, JSON.stringify([request.method, request.url, read]) + "\\n");
  request.resume().on("end", () => response.end("ok"));
}).listen(port, "127.0.0.1");
"""
HIDDEN = "GET /private HTTP/1.1\r\nHost: a\r\n\r\n"
CHUNKS = f"{len(HIDDEN):x}\r\n{HIDDEN}\r\n0\r\n\r\n"
PATHS = ["a", "a/b", "a%2fb", "/a", "a;b", "%61", "../private", "%2e%2e/private", ".%2E/private",
         "..%2fprivate", "a/..%2F..%2Fprivate", "..\\private", "..;/private", "a/.", "\t../private",
         "a#/../../private", "a?/../../private"]
FRAMINGS = [
    ("", ""), ("", HIDDEN),
    (f"Content-Length: {len(HIDDEN)}\r\n", HIDDEN),
    (f"Content-Length: 00{len(HIDDEN)}\r\n", HIDDEN),
    (f"Content-Length: {len(HIDDEN)}\r\nConnection: Content-Length\r\n", HIDDEN),
    (f"Content-Length: {len(HIDDEN)}\r\nExpect: 100-continue\r\n", HIDDEN),
    (f"Content-Length: {len(HIDDEN)}\r\nConnection: upgrade\r\nUpgrade: websocket\r\n", HIDDEN),
    (f"Content-Length: 0\r\nContent-Length: {len(HIDDEN)}\r\n", HIDDEN),
    (f"Content_Length: {len(HIDDEN)}\r\n", HIDDEN),
    ("Transfer-Encoding: chunked\r\n", CHUNKS),
    ("Transfer-Encoding:\tCHUNKED \r\n", CHUNKS),
    ("Transfer-Encoding: chunked\r\nConnection: Transfer-Encoding\r\n", CHUNKS),
    ("Transfer-Encoding: chunked\r\nContent-Length: 4\r\n", CHUNKS),
    ("Transfer-Encoding: identity\r\nContent-Length: 4\r\n", CHUNKS),
    ("A: b\nTransfer-Encoding: chunked\r\nContent-Length: 4\r\n", CHUNKS),
    ("Transfer-Encoding: chunked\r\n", CHUNKS.replace("\r\n", ';a="\n"\r\n', 1)),
    ("Transfer-Encoding: chunked\r\n", "0\r\nContent-Length: 9\r\n\r\n" + HIDDEN),
    ("Connection: upgrade, http2-settings\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n", HIDDEN),
]


@pytest.fixture(params=["nginx", "node"])
def reader(request, nginx, processes, folder):
    """An origin that logs each request's method, its target, and the path that it made of that."""
    log = folder / "read.jsonl"
    log.touch()
    if request.param == "nginx":
        port = nginx(tls=False, server=f"access_log {log} read if=$uri; return 200 ok;", http=(
            """log_format read escape=json '["$request_method", "$request_uri", "$uri"]';""")).port
    else:
        port = free_port()
        processes.start([need("node"), "-e", NODE_ORIGIN, port, log], port)
    return SimpleNamespace(port=port, authority=f"api.example.test:{port}",
                           read=lambda: list(map(json.loads, log.read_text().splitlines())))


def messages(authority):
    def message(method, path, fields, body):
        return f"{method} /public/{path} HTTP/1.1\r\nHost: {authority}\r\n{fields}\r\n{body}"

    plain = [message("GET", path, "", "") for path in PATHS]
    plain += [message(method, "a", *framing) for method in ("GET", "POST") for framing in FRAMINGS]
    yield from plain
    dice = random.Random(1)
    for text in dice.choices(plain, k=200):
        at = dice.randrange(len(text))
        yield text[:at] + dice.choice("\r\n\t :;,./\\%0\0\x85") + text[at + dice.randrange(2):]


def send(connection, text):
    with connection, suppress(ConnectionError):
        connection.sendall(text.encode("latin-1"))
        connection.shutdown(socket.SHUT_WR)
        read_all(connection)


def test_the_origin_reads_what_was_judged(serve, reader):
    gateway = serve({"network": {"allow": allow(reader, paths=["/public/**"])}})
    for text in messages(reader.authority):
        send(dial(gateway), f"CONNECT {reader.authority} HTTP/1.1\r\n\r\n{text}")
    with dial(gateway) as last:
        ask(last, f"GET http://{reader.authority}/public/last HTTP/1.0\r\n\r\n")
    wait_until(lambda: "/public/last" in str(reader.read()), "the last request")
    judged = [(each["method"], each["path"])
              for each in gateway.postern.records("request", verdict="allow")]
    assert len(reader.read()) > 40
    for method, target, path in reader.read():
        assert unquote(path).startswith("/public/"), target
        judged.remove((method, target.partition("?")[0]))


def test_control_the_same_messages_sent_directly_do_get_out(reader):
    for text in list(messages(reader.authority))[:len(PATHS)]:
        send(socket.create_connection(("127.0.0.1", reader.port), 30), text)
    wait_until(lambda: "/private" in [path for _, _, path in reader.read()], "an escape")
