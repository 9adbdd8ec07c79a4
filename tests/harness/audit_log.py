"""The audit log as docs/audit.md describes it, read and written with none of postern's code."""
import base64
import hashlib
import json
import os
import resource
import subprocess
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Iterator, Optional

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from harness.needs import need

DAY = 86400
HOSTILE = '=cmd|"/c calc"!A1;@SUM(1),\x1b[2J\r\n<13>1 forged\x00\x9b\u202e'
_ENCODER = json.JSONEncoder(separators=(",", ":"))


def encode(record: dict[str, Any]) -> bytes:
    return _ENCODER.encode(record).encode()


def log_files(state: Path) -> list[Path]:
    return sorted((state / "audit").glob("*.jsonl*"))


def file_lines(path: Path) -> list[bytes]:
    if path.suffix == ".zst":
        return subprocess.check_output([need("zstd"), "-qdc", path]).splitlines()
    return path.read_bytes().splitlines()


def write_lines(path: Path, lines: list[bytes]) -> None:
    path.write_bytes(b"".join(line + b"\n" for line in lines))


@contextmanager
def no_room_for(auditor: int) -> Iterator[None]:
    """Meanwhile each write of that process fails, as on a full disk. So do its messages."""
    limits = resource.prlimit(auditor, resource.RLIMIT_FSIZE)
    resource.prlimit(auditor, resource.RLIMIT_FSIZE, (1, limits[1]))
    yield
    resource.prlimit(auditor, resource.RLIMIT_FSIZE, limits)


def check_independently(state: Path, public_pem: str) -> list[dict[str, Any]]:
    """Checks every hash and signature of a log that has not been pruned; returns its records."""
    key = serialization.load_pem_public_key(public_pem.encode())
    assert isinstance(key, Ed25519PublicKey)
    ends: dict[str, tuple[int, str]] = {}
    records = []
    for line in (line for path in log_files(state) for line in file_lines(path)):
        record = json.loads(line)
        seq, prev = ends.get(record["chain"], (0, "0" * 64))
        assert (record["v"], record["seq"], record["prev"]) == (1, seq + 1, prev)
        if record["event"] == "checkpoint":
            key.verify(base64.b64decode(record["signature"]), prev.encode())
            key.verify(base64.b64decode(record["seal"]), line.partition(b',"seal"')[0])
        ends[record["chain"]] = (seq + 1, hashlib.sha256(line).hexdigest())
        records.append(record)
    return records


def signing_key(state: Path) -> Ed25519PrivateKey:
    key = serialization.load_pem_private_key((state / "audit.key").read_bytes(), None)
    assert isinstance(key, Ed25519PrivateKey)
    return key


def _signed(record: dict[str, Any], key: Ed25519PrivateKey) -> dict[str, Any]:
    record = {name: value for name, value in record.items() if name != "seal"}
    record["signature"] = base64.b64encode(key.sign(record["prev"].encode())).decode()
    return {**record, "seal": base64.b64encode(key.sign(encode(record)[:-1])).decode()}


def rehash(lines: list[bytes], key: Optional[Ed25519PrivateKey] = None) -> list[bytes]:
    """What a forger does after an edit: mends numbers and links, and signatures if it can."""
    mended: list[bytes] = []
    for seq, line in enumerate(lines, 1):
        prev = hashlib.sha256(mended[-1]).hexdigest() if mended else "0" * 64
        record = {**json.loads(line), "seq": seq, "prev": prev}
        mended.append(encode(_signed(record, key) if key and "signature" in record else record))
    return mended


class Chain:
    """Writes a chain with chosen times, under the state folder's key. `now` is in seconds."""

    def __init__(self, state: Path, now: float) -> None:
        self.folder, self.key, self.now = state / "audit", signing_key(state), now
        self.folder.mkdir(exist_ok=True)
        self.name = self._time().translate(str.maketrans("", "", "-:.")) + "-" + os.urandom(4).hex()
        self.seq, self.prev = 0, "0" * 64
        self.lines: list[bytes] = []
        self.add("start", uid=0).add("checkpoint")

    def _time(self) -> str:
        moment = datetime.fromtimestamp(self.now, timezone.utc)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def add(self, event: str, **fields: Any) -> "Chain":
        self.seq += 1
        record = {"v": 1, "chain": self.name, "seq": self.seq, "time": self._time(),
                  "event": event, "prev": self.prev, **fields}
        self.lines.append(encode(_signed(record, self.key) if event == "checkpoint" else record))
        self.prev = hashlib.sha256(self.lines[-1]).hexdigest()
        return self

    def request(self, **fields: Any) -> "Chain":
        usual = {"sandbox": "test", "id": f"r{self.seq + 1}", "verdict": "allow", "method": "GET",
                 "host": "api.example.com", "port": 443, "path": "/", "secrets": []}
        return self.add("request", **{**usual, **fields})

    def close_file(self) -> Path:
        path = self.folder / f"{self.name}.{self.seq - len(self.lines) + 1:012}.jsonl"
        write_lines(path, self.lines)
        os.utime(path, (self.now, self.now))
        self.lines = []
        return path

    def stop(self) -> Path:
        return self.add("stop", exit_status=0).add("checkpoint").close_file()
