"""The Debian package and its systemd unit. Nothing is installed on the machine itself."""
import re
import socket
import sys

import pytest

from harness.gateway import allow
from harness.needs import ROOT, need, need_root
from harness.origin import Reply
from harness.processes import free_port
from harness.shipping import assert_demo_passes_for_a_user, make, shell

UNIT = (ROOT / "packaging/postern.service").read_text()
# Runs argv[2:] with only the calls in argv[1], and with no memory both writable and executable.
FILTERED = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(0x50001))  # EPERM
for name in sys.argv[1].split():
    number = seccomp.seccomp_syscall_resolve_name(name.encode())
    seccomp.seccomp_rule_add(rules, 0x7fff0000, number, 0)  # allow
ctypes.CDLL(None).prctl(65, 1, 0, 0, 0)  # PR_SET_MDWE, since Linux 6.3
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


def test_package(postern, folder, tmp_path):
    make(tmp_path, "deb")
    [package] = tmp_path.glob("postern_*.deb")
    assert shell(need("lintian"), "--fail-on", "error,warning", package) == ""
    depends = shell("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ("libssl3", "libcurl4", "libmicrohttpd12"))
    shell("dpkg-deb", "--extract", package, folder / "root")
    assert_demo_passes_for_a_user(postern, folder / "root/usr/bin/postern")


def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    make(tmp_path / "build", "install", f"PREFIX={tmp_path}")
    unit = tmp_path / "lib/systemd/system/postern.service"
    shell(need("systemd-analyze"), "verify", "--man=no", "--recursive-errors=no", unit)
    shell("systemd-analyze", "security", "--offline=yes", "--threshold=20", unit)


def system_calls(words):
    for word in words:
        if word.startswith("@"):
            listed = shell(need("systemd-analyze"), "syscall-filter", word)
            yield from system_calls(re.findall(r"^ +([@\w-]+)$", listed, re.MULTILINE))
        else:
            yield word


def test_gateway_works_under_the_units_filter(postern, serve, origins, origin):
    """With the roles that load libraries: admin, and the fetch of a secret."""
    need_root()
    value = postern.secret()
    store = origins(lambda _: Reply(b'{"data": {"data": {"key": "%s"}}}' % value.encode()),
                    tls=False, host="127.0.0.1")
    source = {"hashicorp": {"url": store.url, "path": "kv/app", "field": "key", "token": "env:T"}}
    policy = {"network": {"allow": allow(origin)},
              "secrets": {"KEY": {"hosts": [origin.authority], "from": source, "add": "bearer"}}}
    allowed = set(system_calls(" ".join(re.findall("(?m)^SystemCallFilter=(.*)", UNIT)).split()))
    postern.secret("T")
    postern.env["NOTIFY_SOCKET"] = str(postern.folder / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(postern.env["NOTIFY_SOCKET"])
        manager.settimeout(30)
        postern.become_unprivileged()
        gateway = serve(policy, admin={"listen": f"127.0.0.1:{(port := free_port())}"},
                        prefix=[sys.executable, "-c", FILTERED, " ".join(allowed)])
        assert manager.recv(100).startswith(b"READY=1")
    assert gateway.request(origin.url).status == 200
    assert origin.requests[0].headers["Authorization"] == f"Bearer {value}"
    shell(need("curl"), "-fsS", "--noproxy", "*", f"http://127.0.0.1:{port}/readyz")
    gateway.stop()
    postern("audit", "verify")
    with pytest.raises(AssertionError, match="seccomp|confine|filter"):
        serve(policy, prefix=[sys.executable, "-c", FILTERED, " ".join(allowed - {"seccomp"})])
