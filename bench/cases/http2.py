"""HTTP/2 on both legs, and what a stream that nobody reads costs."""
import os
import re
import socket
import subprocess
import time
from functools import partial
from typing import Any

from harness.needs import need, need_module
from harness.processes import descendants, process_name
from proxies import Relays
from rig import MIB, ON_CLIENT_CORE, ON_PROXY_CORE, SECONDS, Rig, alternate, cpu_seconds
from rig import memory_bytes


def h2load(relays: Relays, url: str) -> list[str]:
    body = relays.rig.postern.work / "body"
    body.write_bytes(b"y" * 1024)
    return [*ON_CLIENT_CORE, need("h2load"), "-c", "8", "-m", "8", "-D", f"{SECONDS:g}s",
            "-d", str(body), f"{url}/small"]


def answered(report: str) -> int:
    found = re.search(r"status codes: (\d+) 2xx, 0 3xx, 0 4xx, 0 5xx", report)
    assert found and int(found[1]), report
    return int(found[1])


def through_haproxy(relays: Relays, pid: int, port: int) -> float:
    before = cpu_seconds(pid)
    report = subprocess.check_output(h2load(relays, f"https://127.0.0.1:{port}"), text=True)
    return (cpu_seconds(pid) - before) / answered(report) * 1e6


def through_postern(relays: Relays) -> float:
    """h2load knows no proxy, so it runs under `postern run`, whose lock redirects it."""
    postern = relays.rig.postern
    script = """set -- "$@" -H "Authorization: Bearer $API_KEY"
                "$@" >/dev/null; echo warm; read -r _
                "$@" | grep "status codes"; read -r _"""
    argv = [*ON_PROXY_CORE, postern.executable, "run", *postern.run_flags(relays.policy()), "--",
            "sh", "-c", script, "sh", *h2load(relays, relays.origin.url)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          **postern.options()) as run:
        assert run.stdin and run.stdout and run.stdout.readline() == "warm\n"
        sandbox = next(pid for pid in descendants(run.pid) if process_name(pid) == "postern-init")
        before = cpu_seconds(run.pid) - cpu_seconds(sandbox)
        print(file=run.stdin, flush=True)
        report = run.stdout.readline()
        spent = cpu_seconds(run.pid) - cpu_seconds(sandbox) - before
        run.communicate("\n")
    return spent / answered(report) * 1e6


class Client:
    """One HTTP/2 connection through the gateway, which never makes room for /large."""

    def __init__(self, relays: Relays) -> None:
        self.authority = relays.origin.authority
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
        head = {":method": "GET", ":scheme": "https", ":path": path, ":authority": self.authority}
        self.session.send_headers(stream, list(head.items()), end_stream=True)
        self.socket.sendall(self.session.data_to_send())
        return stream

    def round_trip_us(self) -> float:
        began, stream = time.perf_counter(), self.start("/small")
        while not any(isinstance(event, self.events.StreamEnded) and event.stream_id == stream
                      for event in self.session.receive_data(self.socket.recv(65536))):
            continue
        return (time.perf_counter() - began) * 1e6


def stalled_stream(relays: Relays) -> None:
    with (relays.origin.root / "large").open("wb") as large:
        os.truncate(large.fileno(), 1024 * MIB)
    pid, client = relays.postern().pid, Client(relays)
    alone = alternate({"alone": client.round_trip_us}, 500)
    before = memory_bytes(pid)
    client.start("/large")
    time.sleep(SECONDS)
    beside = alternate({"beside": client.round_trip_us}, 500)
    relays.rig.report("memory added by a stalled 1 GiB stream", (memory_bytes(pid) - before) / MIB,
                      "MiB", 4)
    relays.rig.compare("latency of its siblings", {**beside, **alone}, "µs", 1.5)


def run(rig: Rig) -> None:
    relays = Relays(rig, http2=True)
    haproxy = relays.haproxy()
    rig.compare("HTTP/2 CPU per request", alternate({
        "postern": partial(through_postern, relays),
        "HAProxy": partial(through_haproxy, relays, haproxy.pid, haproxy.port)}), "µs", 1.5)
    stalled_stream(relays)
