"""Debian's nginx on loopback."""
from dataclasses import dataclass
from pathlib import Path
from typing import Optional, Sequence

from harness.needs import need
from harness.pki import HOSTS, Identity
from harness.processes import Processes, free_port


@dataclass
class Nginx:
    port: int
    pid: int
    root: Path  # the files that it serves
    access_log: Path
    authority: str
    url: str


def start_nginx(processes: Processes, identity: Optional[Identity], server: str = "",
                http: str = "", http2: bool = False, prefix: Sequence[str] = ()) -> Nginx:
    """`server` and `http` are directives for those blocks; `prefix` goes before the command."""
    port = free_port()
    folder = processes.folder / f"nginx-{port}"
    (folder / "root").mkdir(parents=True)
    tls = (f"ssl_certificate {identity.cert}; ssl_certificate_key {identity.key};"
           "ssl_protocols TLSv1.2 TLSv1.3;") if identity else ""
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};"
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/pid; error_log stderr;
        worker_rlimit_nofile 19000;
        events {{ worker_connections 18000; }}
        http {{
            {temporary} access_log {folder}/access.log; client_max_body_size 0;
            keepalive_requests 1000000000; keepalive_timeout 600s; {http}
            server {{
                listen 127.0.0.1:{port} backlog=4096
                    {"ssl" if identity else ""} {"http2" if http2 else ""};
                root {folder}/root; {tls} {server}
            }}
        }}""")
    process = processes.start(
        [*prefix, need("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"], port)
    authority = f"{HOSTS[0]}:{port}"
    return Nginx(port, process.pid, folder / "root", folder / "access.log", authority,
                 f"{'https' if identity else 'http'}://{authority}")
