"""Just enough of AWS, checking Signature Version 4 by its own reading of the specification."""
import datetime
import hashlib
import hmac
import json
import re
from typing import Optional
from urllib.parse import parse_qsl, quote, unquote

from harness.origin import Reply, Request

_AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/([^,]+), ?"
                            r"SignedHeaders=([^,]+), ?Signature=([0-9a-f]{64})")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _canonical(request: Request, names: str, service: str) -> str:
    path = quote(unquote(request.path)) if service == "s3" else quote(request.path)
    pairs = parse_qsl(request.target.partition("?")[2], keep_blank_values=True)
    query = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs)
    headers = "".join(
        f"{name}:{','.join(' '.join(each.split()) for each in request.headers.get_all(name, []))}\n"
        for name in names.split(";"))
    digest = request.headers.get("X-Amz-Content-Sha256") or _digest(request.body)
    return "\n".join([request.method, path, "&".join(map("=".join, query)), headers, names, digest])


class Aws:
    """An origin's handler: S3 objects, Secrets Manager, and an empty answer for the rest."""

    def __init__(self, key_id: str, key: str, token: Optional[str] = None) -> None:
        self.key_id, self.key, self.token = key_id, key, token
        self.objects: dict[str, bytes] = {}
        self.parts: dict[int, bytes] = {}
        self.secrets: dict[str, str] = {}
        self.scopes: list[str] = []

    def is_signed(self, request: Request) -> bool:
        match = _AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))
        if not match:
            return False
        key_id, scope, names, signature = match.groups()
        time = request.headers["X-Amz-Date"]
        age = datetime.datetime.now(datetime.timezone.utc) - datetime.datetime.strptime(
            time, "%Y%m%dT%H%M%S%z")
        canonical = _canonical(request, names, scope.split("/")[2])
        text = "\n".join(["AWS4-HMAC-SHA256", time, scope, _digest(canonical.encode())])
        key = f"AWS4{self.key}".encode()
        for step in [*scope.split("/"), text]:
            key = hmac.digest(key, step.encode(), "sha256")
        required = {"host", *(name.lower() for name in request.headers if
                              name.lower().startswith("x-amz-"))}
        claimed = request.headers.get("X-Amz-Content-Sha256", "")
        self.scopes.append(scope)
        return (key_id == self.key_id and key.hex() == signature and abs(age.total_seconds()) < 900
                and required <= set(names.split(";")) and time.startswith(scope[:8])
                and request.headers.get("X-Amz-Security-Token") == self.token
                and (len(claimed) != 64 or claimed == _digest(request.body)))

    def __call__(self, request: Request) -> Reply:
        if not self.is_signed(request):
            return Reply(b"<Error><Code>InvalidSignatureException</Code></Error>", 403)
        if request.headers.get("X-Amz-Target") == "secretsmanager.GetSecretValue":
            text = self.secrets.get(json.loads(request.body)["SecretId"])
            if text is None:
                return Reply(b'{"__type": "ResourceNotFoundException"}', 400)
            return Reply(json.dumps({"SecretString": text}).encode())
        return self._s3(request) if "/s3/" in self.scopes[-1] else Reply(b"{}")

    def _s3(self, request: Request) -> Reply:
        name = unquote(request.path).split("/", 2)[2:]
        query = dict(parse_qsl(request.target.partition("?")[2], keep_blank_values=True))
        if not name:
            items = "".join(f"<Contents><Key>{key}</Key><Size>{len(data)}</Size><LastModified>"
                            "2020-01-01T00:00:00Z</LastModified></Contents>"
                            for key, data in self.objects.items())
            return Reply(f"<ListBucketResult>{items}</ListBucketResult>".encode())
        if "uploads" in query:
            return Reply(b"<Result><UploadId>a+b/c=</UploadId></Result>")
        if "partNumber" in query:
            self.parts[int(query["partNumber"])] = request.body
        elif request.method == "POST":
            self.objects[name[0]] = b"".join(part for _, part in sorted(self.parts.items()))
            return Reply(b"<Result></Result>")
        elif request.method == "PUT":
            self.objects[name[0]] = request.body
        else:
            first, _, last = request.headers.get("Range", "bytes=0-")[6:].partition("-")
            return Reply(self.objects[name[0]][int(first):int(last) + 1 if last else None],
                         headers={"Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT", "ETag": '"1"'})
        return Reply(headers={"ETag": '"1"'})
