"""`audit verify` on a million records, against sha256sum on the same files."""
import subprocess
import time
from typing import Any, Sequence

from harness.audit_log import Chain, log_files
from harness.needs import need
from rig import ON_PROXY_CORE, Rig, alternate

RECORDS = 1_000_000
RECORDS_A_FILE = 200_000
# As a gateway with ten requests a second writes them.
RECORDS_A_CHECKPOINT = 20


def write_records(chain: Chain, count: int) -> None:
    while chain.seq < count:
        for _ in range(RECORDS_A_CHECKPOINT // 2):
            identifier = f"{chain.seq:024x}"
            chain.request(id=identifier, path=f"/v1/items/{chain.seq}", secrets=["API_KEY"])
            chain.add("response", sandbox="test", id=identifier, status=200, bytes_up=1024,
                      bytes_down=1024, duration_ms=3, scrubbed=0)
        chain.add("checkpoint")
        if len(chain.lines) >= RECORDS_A_FILE:
            chain.close_file()


def seconds(argv: Sequence[Any]) -> float:
    started = time.perf_counter()
    subprocess.run([*ON_PROXY_CORE, *map(str, argv)], check=True, capture_output=True)
    return time.perf_counter() - started


def peak_mib(argv: Sequence[Any]) -> float:
    done = subprocess.run([need("time"), "-f", "%M", *map(str, argv)], check=True,
                          capture_output=True, text=True)
    return int(done.stderr.split()[-1]) / 1024


def run(rig: Rig) -> None:
    rig.postern("audit", "key")
    verify = [rig.postern.executable, "audit", "verify", "--state", rig.postern.state]
    chain = Chain(rig.postern.state, time.time())
    write_records(chain, RECORDS // 100)
    chain.close_file()
    at_first = peak_mib(verify)
    write_records(chain, RECORDS)
    chain.stop()
    checksum = [need("sha256sum"), *log_files(rig.postern.state)]
    rig.compare("verifying a million records",
                alternate({"postern": lambda: seconds(verify),
                           "sha256sum": lambda: seconds(checksum)}), "s", at_most=5)
    rig.report("its memory beyond that for 10,000 records", peak_mib(verify) - at_first, "MiB",
               at_most=1)
