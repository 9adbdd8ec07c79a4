"""Policies with one secret, and a way to see which value the origin gets for it."""
from typing import Any, Optional

from harness.gateway import Sandbox, allow
from harness.origin import Origin
from harness.processes import wait_until


def bound(origin: Origin, source: Any = None, *others: Origin, **keys: Any) -> dict[str, Any]:
    """A policy that binds KEY to `origin`, and also allows `others`."""
    secret = {"hosts": [origin.authority], **({"from": source} if source else {}), **keys}
    return {"network": {"allow": allow(origin, *others)}, "secrets": {"KEY": secret}}


def bearer(sandbox: Sandbox, name: str = "KEY") -> dict[str, str]:
    return {"Authorization": f"Bearer {sandbox.env[name]}"}


def sent(sandbox: Sandbox, origin: Origin, name: str = "KEY") -> Optional[str]:
    """The value that one request brings the origin, or the code with which it is refused."""
    answer = sandbox.request(origin.url, headers=bearer(sandbox, name))
    return answer.reason or origin.requests[-1].headers["Authorization"].removeprefix("Bearer ")


def await_sent(sandbox: Sandbox, origin: Origin, value: str) -> None:
    wait_until(lambda: sent(sandbox, origin) == value, "the origin to get the value")


def fetch_script(origin: Origin) -> str:
    """For `postern run`."""
    return f'curl -fsS -o /dev/null -H "Authorization: Bearer $KEY" {origin.url}/'
