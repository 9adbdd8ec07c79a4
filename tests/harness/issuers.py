"""Origin handlers that hand out tokens, each enforcing its service's documented rules."""
import base64
import datetime
import json
import threading
import time
from typing import Any, Callable, Optional
from urllib.parse import parse_qsl, unquote_plus

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness.origin import Reply, Request


def answer(status: int, **members: Any) -> Reply:
    return Reply(json.dumps(members).encode(), status, {"Content-Type": "application/json"})


class OAuth:
    """RFC 6749's token endpoint. Refresh tokens rotate, and a replay revokes the grant."""

    def __init__(self, new_secret: Callable[[], str], lifetime: int = 3600,
                 takes_basic: bool = True) -> None:
        self.new_secret, self.lifetime, self.takes_basic = new_secret, lifetime, takes_basic
        self.client_id, self.client_secret = "agent:1", new_secret() + "+/ %"
        self.first_refresh_token = self.refresh_token = new_secret()
        self.issued: list[str] = []
        self.forms: list[dict[str, str]] = []
        self.is_down = self.is_revoked = False
        self.before_answer: Callable[[], Any] = lambda: None
        self.lock = threading.Lock()

    def _knows_client(self, request: Request, form: dict[str, str]) -> bool:
        login = [form.get("client_id"), form.get("client_secret")]
        if "Authorization" in request.headers:
            if not self.takes_basic or "client_secret" in form:
                return False
            basic = base64.b64decode(request.headers["Authorization"].removeprefix("Basic "))
            login = [unquote_plus(part) for part in basic.decode().split(":")]
        return login == [self.client_id, self.client_secret]

    def _grant(self, form: dict[str, str]) -> Reply:
        more = {}
        if form["grant_type"] == "refresh_token":
            self.is_revoked = self.is_revoked or form["refresh_token"] != self.refresh_token
            if self.is_revoked:
                return answer(400, error="invalid_grant", error_description=form["refresh_token"])
            self.refresh_token = more["refresh_token"] = self.new_secret()
        elif form["grant_type"] != "client_credentials":
            return answer(400, error="unsupported_grant_type")
        self.issued.append(self.new_secret())
        return answer(200, access_token=self.issued[-1], token_type="Bearer",
                      expires_in=self.lifetime, **more)

    def __call__(self, request: Request) -> Reply:
        form = dict(parse_qsl(request.body.decode()))
        self.forms.append(form)
        if self.is_down:
            return answer(503)
        if (request.method != "POST"
                or request.headers["Content-Type"] != "application/x-www-form-urlencoded"):
            return answer(400, error="invalid_request")
        if not self._knows_client(request, form):
            return answer(401, error="invalid_client")
        with self.lock:
            reply = self._grant(form)
        self.before_answer()
        return reply


def _unpack(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "==")


class GitHub:
    """App 7's installation 42, which may write the contents of `site` and `docs`."""

    def __init__(self, new_secret: Callable[[], str]) -> None:
        self.new_secret = new_secret
        self.key = rsa.generate_private_key(65537, 2048)
        self.pem = self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption()).decode()
        self.issued: dict[str, Any] = {}

    def _claims(self, jwt: str) -> Optional[dict[str, Any]]:
        head, claims, signature = jwt.split(".")
        try:
            self.key.public_key().verify(_unpack(signature), f"{head}.{claims}".encode(),
                                         padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            return None
        is_rs256 = json.loads(_unpack(head))["alg"] == "RS256"
        return dict(json.loads(_unpack(claims))) if is_rs256 else None

    def __call__(self, request: Request) -> Reply:
        claims = self._claims(request.headers["Authorization"].removeprefix("Bearer "))
        now = time.time()
        if (not claims or str(claims["iss"]) != "7" or "User-Agent" not in request.headers
                or not claims["iat"] <= now < claims["exp"] <= now + 600):
            return answer(401, message="A JSON web token could not be decoded")
        if (request.method, request.path) != ("POST", "/app/installations/42/access_tokens"):
            return answer(404, message="Not Found")
        wanted = json.loads(request.body)
        if (not set(wanted.get("repositories", [])) <= {"site", "docs"}
                or not set(wanted.get("permissions", {})) <= {"contents"}):
            return answer(422, message="The permissions requested are not granted to this "
                                       "installation.")
        token = self.new_secret()
        self.issued[token] = wanted
        expiry = datetime.datetime.fromtimestamp(now + 3600, datetime.timezone.utc)
        return answer(201, token=token, expires_at=expiry.strftime("%Y-%m-%dT%H:%M:%SZ"))
