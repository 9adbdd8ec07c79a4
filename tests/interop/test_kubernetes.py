"""A real API server, with no node, judges the manifests."""
import secrets
import subprocess

import pytest

from harness.installs import conda_install
from harness.needs import ROOT
from harness.processes import free_port, wait_until

MANIFESTS = ROOT / "examples/kubernetes"


@pytest.fixture
def kubectl(folder, authority, processes):
    programs = conda_install("kubernetes-server", "kubernetes-client", "etcd") / "bin"
    store, peer, port, token = free_port(), free_port(), free_port(), secrets.token_hex(16)
    processes.start([programs / "etcd", "--data-dir", folder / "etcd", "--unsafe-no-fsync",
                     f"--listen-client-urls=http://127.0.0.1:{store}",
                     f"--advertise-client-urls=http://127.0.0.1:{store}",
                     f"--listen-peer-urls=http://127.0.0.1:{peer}"], port=store)
    identity = authority.issue()
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    processes.start([
        programs / "kube-apiserver", f"--etcd-servers=http://127.0.0.1:{store}",
        "--bind-address=127.0.0.1", f"--secure-port={port}", "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
        f"--tls-cert-file={identity.cert}", f"--tls-private-key-file={identity.key}",
        f"--token-auth-file={folder}/tokens", "--service-account-issuer=https://cluster.test",
        f"--service-account-key-file={identity.cert}",
        f"--service-account-signing-key-file={identity.key}"], port=port)

    def run(*arguments, input=""):
        return subprocess.run(
            [programs / "kubectl", f"--server=https://127.0.0.1:{port}", f"--token={token}",
             f"--certificate-authority={authority.cert}", *arguments], input=input, text=True,
            capture_output=True, env={"HOME": str(folder)})
    wait_until(lambda: run("get", "--raw=/readyz").returncode == 0, "the API server", 120)
    yield run
    processes.started[-1].kill()  # a clean stop takes it many seconds


def test_manifests_are_accepted(kubectl):
    for level in "privileged", "restricted":
        kubectl("create", "namespace", level)
        kubectl("label", "namespace", level, f"pod-security.kubernetes.io/enforce={level}",
                f"pod-security.kubernetes.io/warn={level}")
        kubectl("create", "serviceaccount", "default", "--namespace", level)

    def apply(level, text):
        return kubectl("apply", "--validate=strict", "--warnings-as-errors", "--namespace", level,
                       "-f", "-", input=text)
    for path in sorted(MANIFESTS.glob("*.yaml")):
        result = apply("privileged" if path.stem == "sidecar" else "restricted", path.read_text())
        assert result.returncode == 0 and "created" in result.stdout, result.stderr
    sidecar = (MANIFESTS / "sidecar.yaml").read_text()
    assert "violates PodSecurity" in apply("restricted", sidecar).stderr
    assert "unknown field" in apply("restricted", sidecar.replace("startupProbe", "probe")).stderr
