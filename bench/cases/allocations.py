"""Calls to the C library's allocator for each request, by all of a proxy's processes, once warm."""
import json
import sys
from pathlib import Path
from typing import Any, Callable

from h2_client import Client
from harness.preload import preloading
from proxies import Proxy, Relays
from rig import Rig, load

REQUESTS = 20000
# Not 0: checkpoints are signed by the clock, and a burst may pass every earlier one.
AT_MOST = 0.1


class Counter:
    def __init__(self, rig: Rig) -> None:
        self.file = rig.folder / "count"
        self.file.write_bytes(bytes(8))
        self.prefix = preloading("counted_malloc", rig.folder, COUNT_FILE=self.file)

    def read(self) -> int:
        return int.from_bytes(self.file.read_bytes(), sys.byteorder)

    def of_second_run(self, run: Callable[[], Any]) -> int:
        at_first = self.read()
        run()
        before = self.read()
        assert before > at_first, "nothing is counted, though connections were made"
        run()
        return self.read() - before


def per_request(counter: Counter, relays: Relays, proxy: Proxy, request: Path) -> float:
    """The difference between a long run and a short one, which leaves out their connections."""
    def calls(count: int) -> int:
        def run() -> None:
            result = load(*relays.arguments(proxy, request, "-c", 64, "-r", count, "-t", 60))
            assert result["failures"] == 0 and result["requests"] >= count, result
        return counter.of_second_run(run)

    return max(calls(REQUESTS + 1000) - calls(1000), 0) / REQUESTS


def plain(counter: Counter, relays: Relays) -> None:
    proxies = {"postern": relays.postern(), "HAProxy": relays.haproxy(), "nginx": relays.nginx()}
    request = relays.request_file("/small", b"y" * 1024)
    ours, *peers = [per_request(counter, relays, proxy, request) for proxy in proxies.values()]
    relays.rig.report("allocations per request", ours, "calls", AT_MOST)
    for name, calls in zip(list(proxies)[1:], peers):
        relays.rig.report(f"allocations per request by {name}", calls, "calls")
    request = relays.request_file("/small", b"y" * 1024, Cookie="c" * 6000)
    relays.rig.report("allocations per request with a 6 KiB head",
                      per_request(counter, relays, proxies["postern"], request), "calls", AT_MOST)
    relays.gateway.stop()


def model_call(counter: Counter, relays: Relays) -> None:
    provider = {"api": "openai", "url": f"{relays.origin.url}/v1", "secret": "API_KEY",
                "models": ["small*"]}
    proxy = relays.postern({"secrets": {"API_KEY": {}}, "inference": {
        "providers": {"cloud": provider}, "budget": {"tokens": 10**12}}})
    body = {"model": "small-1", "messages": [{"role": "user", "content": "y" * 1024}]}
    request = relays.request_file("/v1/chat/completions", json.dumps(body).encode(),
                                  **{"Content-Type": "application/json"})
    relays.rig.report("allocations per model call", per_request(counter, relays, proxy, request),
                      "calls", AT_MOST)
    relays.gateway.stop()


def signed_for_aws(counter: Counter, relays: Relays) -> None:
    relays.rig.postern.secret("AK")
    relays.rig.postern.secret("SK")
    keys = {"access_key_id": "env:AK", "secret_access_key": "env:SK", "services": ["s3"],
            "regions": ["eu-west-1"]}
    policy = relays.policy()
    policy["secrets"]["AWS"] = {"hosts": [relays.origin.authority], "sign": {"aws_sigv4": keys}}
    proxy = relays.postern(policy)
    scope = f"{relays.gateway.env['AWS_ACCESS_KEY_ID']}/20260101/eu-west-1/s3/aws4_request"
    request = relays.request_file("/v1/", b"y" * 1024, Authorization=(
        f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature={'0' * 64}"))
    calls = per_request(counter, relays, proxy, request)
    relays.gateway.stop()
    assert relays.rig.postern.records("request")[-1]["secrets"] == ["AWS"]
    relays.rig.report("allocations per request signed for AWS", calls, "calls", AT_MOST)


def http2(counter: Counter, relays: Relays) -> None:
    relays.postern()
    client, at_once = Client(relays), 16

    def run() -> None:
        for _ in range(REQUESTS // at_once // 5):
            client.fetch("/small", at_once)

    relays.rig.report("allocations per HTTP/2 request", counter.of_second_run(run) * 5 / REQUESTS,
                      "calls", AT_MOST)


def run(rig: Rig) -> None:
    counter = Counter(rig)
    relays = Relays(rig, prefix=counter.prefix)
    plain(counter, relays)
    model_call(counter, relays)
    signed_for_aws(counter, relays)
    http2(counter, Relays(rig, http2=True, prefix=counter.prefix))
