"""postern with injection, scrubbing and its log on, beside bare reverse proxies."""
import base64
import os
import time
from functools import partial
from typing import Callable
from unittest import SkipTest

from proxies import Proxy, Relays
from rig import BRIEF_ROUNDS, MIB, Rig, alternate, load, memory_bytes

BARE = ("HAProxy", "nginx")
IDLE_CONNECTIONS = 2000
DOWNLOAD_SIZE = 48 * MIB


def idle_kib(relays: Relays, proxy: Proxy) -> float:
    def held_with(count: int) -> int:
        held = []

        def settle_and_measure() -> None:
            time.sleep(1)
            held.append(memory_bytes(proxy.pid))

        load(*relays.arguments(proxy, relays.request_file("/small"), "-i", "-c", count),
             when_warm=settle_and_measure)
        return held[0]

    few = held_with(64)
    return (held_with(IDLE_CONNECTIONS) - few) / (IDLE_CONNECTIONS - 64) / 1024


def latency_us(relays: Relays, proxy: Proxy) -> float:
    return relays.measure(proxy, relays.request_file("/small", b"y" * 1024))["median_us"]


def cpu_per_connection(relays: Relays, proxy: Proxy) -> float:
    return relays.cpu_us_per_request(proxy, "-n", "-c", 16)


def beside_no_tickets(relays: Relays, postern: Proxy) -> None:
    """By default the peers issue session tickets, which postern does not and the client ignores."""
    nginx = relays.nginx("ssl_conf_command NumTickets 0;")
    relays.rig.compare("CPU per new connection, beside nginx with no tickets", alternate(
        {"postern": partial(cpu_per_connection, relays, postern),
         "nginx": partial(cpu_per_connection, relays, nginx)}, BRIEF_ROUNDS), "µs")


def cpu_per_gb(relays: Relays, proxy: Proxy) -> float:
    result = relays.measure(proxy, relays.request_file("/large"))
    return result["cpu"] / result["bytes"] * 1e9


def run(rig: Rig) -> None:
    relays = Relays(rig)
    # Made of the letters that secrets are, so that the scrubber can skip nothing.
    (relays.origin.root / "large").write_bytes(base64.encodebytes(os.urandom(DOWNLOAD_SIZE)))
    proxies = {"postern": relays.postern(), "HAProxy": relays.haproxy(), "nginx": relays.nginx()}
    try:
        proxies["mitmproxy"] = relays.mitmproxy()
    except SkipTest as reason:
        print(f"mitmproxy is left out: it {reason}")

    def compare(measure: str, unit: str, at_most: float, take: Callable[[Proxy], float]) -> None:
        results = alternate({name: partial(take, proxy) for name, proxy in proxies.items()},
                            BRIEF_ROUNDS)
        rig.compare(measure, results, unit, at_most, BARE)

    # First and once, since a process keeps the memory that it has had.
    rig.compare("memory per idle connection",
                {name: idle_kib(relays, proxy) for name, proxy in proxies.items()}, "KiB", 1.25,
                BARE)
    compare("CPU per request", "µs", 1.2, lambda proxy: relays.steady_cpu_us(proxy, 64))
    compare("CPU per new connection", "µs", 1.0, partial(cpu_per_connection, relays))
    beside_no_tickets(relays, proxies["postern"])
    compare("CPU per GB downloaded", "s", 1.5, partial(cpu_per_gb, relays))
    compare("median latency on one connection", "µs", 1.75, partial(latency_us, relays))
