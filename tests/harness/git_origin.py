"""`git http-backend` behind a scripted origin."""
import base64
import subprocess
from pathlib import Path

from harness.needs import SYSTEM_PATH, need
from harness.origin import Handler, Reply, Request


def git_backend(root: Path, password: str) -> Handler:
    """Serves the repositories in `root` to those who give this password."""
    def handle(request: Request) -> Reply:
        login = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if login.decode().partition(":")[2] != password:
            return Reply(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        env = {"PATH": SYSTEM_PATH, "GIT_PROJECT_ROOT": str(root), "GIT_HTTP_EXPORT_ALL": "1",
               "REMOTE_USER": "agent", "REQUEST_METHOD": request.method, "PATH_INFO": request.path,
               "QUERY_STRING": request.target.partition("?")[2],
               "CONTENT_TYPE": request.headers.get("Content-Type", ""),
               "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
               "GIT_PROTOCOL": request.headers.get("Git-Protocol", "")}
        output = subprocess.run([need("git"), "http-backend"], input=request.body, env=env,
                                capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Reply(body, int(fields.pop("Status", "200")[:3]), fields)

    return handle
