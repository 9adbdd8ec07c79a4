"""Questions to a policy, through `postern why`."""
import json
from typing import Any

from harness.postern import Postern


def why(postern: Postern, policy: Any, request: str, *flags: Any, **options: Any) -> dict[str, Any]:
    """The answer in JSON for "METHOD URL [FLAG]...", whose status must agree with it."""
    result = postern("why", "--json", "-p", policy, *flags, *request.split(), expect=None,
                     **options)
    assert result.returncode in (0, 1), result.stderr
    answer: dict[str, Any] = json.loads(result.stdout)
    assert result.returncode == (answer["verdict"] == "deny")
    return answer


def allows(postern: Postern, policy: Any, request: str, *flags: Any, **options: Any) -> bool:
    return bool(why(postern, policy, request, *flags, **options)["verdict"] == "allow")
