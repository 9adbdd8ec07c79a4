"""A gateway with an admin server, and a client of its API."""
import http.client
import json
from typing import Any, Mapping, Optional

from harness.gateway import Answer, Gateway
from harness.postern import Document, Postern
from harness.processes import free_port


class Admin:
    def __init__(self, postern: Postern, policy: Document, hosts: tuple[str, ...] = (),
                 **settings: Any) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        section = {"listen": f"127.0.0.1:{self.port}", "hosts": list(hosts)}
        self.gateway = Gateway(postern, policy, admin=section, **settings)
        self.token = (postern.state / "admin.token").read_text().strip()

    def open(self, method: str, path: str, body: Any = None,
             headers: Optional[Mapping[str, str]] = None) -> http.client.HTTPResponse:
        """A header that is given as "" is left out."""
        given = {"Authorization": f"Bearer {self.token}", "Connection": "close", **(headers or {})}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body,
                           {name: value for name, value in given.items() if value})
        return connection.getresponse()

    def call(self, method: str, path: str, body: Any = None,
             headers: Optional[Mapping[str, str]] = None) -> Answer:
        with self.open(method, path, body, headers) as reply:
            return Answer(reply.status, reply.headers, reply.read())

    def get(self, path: str) -> Any:
        answer = self.call("GET", f"/api/v1/{path}")
        assert answer.status == 200, answer.body
        return answer.json()

    def put(self, name: str, policy: Document, **more: Any) -> Any:
        answer = self.call("PUT", f"/api/v1/sandboxes/{name}", {"policy": policy, **more})
        assert answer.status in (200, 201), answer.body
        return answer.json()
