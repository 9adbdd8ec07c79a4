#!/usr/bin/env python3
"""Makes a sandbox for one task through the admin API, runs a command with it, and deletes it.

    admin_client.py URL TOKEN_FILE POLICY_FILE COMMAND [ARGUMENT]...

The variables only point the command at the gateway. A real platform passes them to a container
whose network has no other way out.
"""
import json
import os
import subprocess
import sys
import urllib.request
import uuid
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator


class Postern:
    def __init__(self, url: str, token: str) -> None:
        self.url, self.token = url, token

    def call(self, method: str, path: str, body: Any = None) -> Any:
        request = urllib.request.Request(
            f"{self.url}/api/v1/{path}", None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.token}"}, method=method)
        with urllib.request.urlopen(request, timeout=30) as reply:
            return json.loads(reply.read() or "null")

    @contextmanager
    def sandbox(self, policy: Any, ttl: str = "1h") -> Iterator[dict[str, str]]:
        """Gives the sandbox's variables. Should this program die, the sandbox ends at `ttl`."""
        path = f"sandboxes/task-{uuid.uuid4().hex[:12]}"
        made = self.call("PUT", path, {"policy": policy, "ttl": ttl})
        try:
            yield made["env"]
        finally:
            self.call("DELETE", path)


def main() -> int:
    url, token_file, policy_file, *command = sys.argv[1:]
    postern = Postern(url, Path(token_file).read_text().strip())
    with postern.sandbox(Path(policy_file).read_text()) as variables:
        return subprocess.call(command, env={"PATH": os.environ["PATH"], **variables})


if __name__ == "__main__":
    sys.exit(main())
