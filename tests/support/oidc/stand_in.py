"""An OpenID provider that signs anyone in at once, and says what a real one would not."""

import base64
import hashlib
import http.cookies
import http.server
import json
import secrets
import threading
import time
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import aiohttp
import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.server import Api

CLIENT, SECRET = "helmrunner", "the+secret/of+the+client="
"""As from `openssl rand -base64`. Providers disagree on how to encode such characters."""


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


class StandIn:
    """Each code and each refresh token works once. A claim that is None is left out."""

    def __init__(self):
        self._http = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.stand_in = self
        self.issuer = f"http://127.0.0.1:{self._http.server_port}"
        self.key, self.key_id = new_key(), "first"
        self.reset()
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def reset(self):
        self.claims = {"email": "ada@example.com"}
        self.userinfo = {}
        self.metadata = {}
        self.answer = {}
        """Replaces fields of the token endpoint's answer."""
        self.sign = lambda claims: jwt.encode(claims, self.key, "ES256", {"kid": self.key_id})
        self.seconds = 3600
        self.is_down = False
        """True, or the only path that is."""
        self.login = "basic"
        """How it takes the client's secret: `basic`, `unencoded basic` or `post`."""
        self.asked = []
        """The query of each sign-in."""
        self.refresh_tokens = set()
        self.refreshes = 0
        self._codes = {}

    def stop(self):
        self._http.shutdown()
        self._http.server_close()

    def flags(self, directory):
        (secret := directory / "client-secret").write_text(f"{SECRET}\n")
        return [
            f"--oidc-issuer={self.issuer}",
            f"--oidc-client-id={CLIENT}",
            f"--oidc-client-secret-file={secret}",
        ]

    def authorize(self, url):
        """The query with which it sends the browser back."""
        self.asked.append(query := dict(parse_qsl(urlsplit(url).query)))
        self._codes[code := secrets.token_urlsafe()] = query
        return {"code": code, "state": query["state"]}

    async def sign_in(self, url, **claims):
        """Calls the server at `url` as the page does. Returns an Api that has the cookies."""
        self.claims = self.claims | claims
        begun = await Api(url).call("POST", "/session/oidc")
        answer = self.authorize(begun.expect(200)["url"])
        done = await browser(url, begun).call("POST", "/session/oidc/callback", json=answer)
        done.expect(200)
        return browser(url, done)

    def _respond(self, path, form, headers):
        if self.is_down in (True, path):
            return 503, {}
        if path == "/.well-known/openid-configuration":
            names = ("authorization", "token", "userinfo", "revocation")
            return 200, {
                "issuer": self.issuer,
                "jwks_uri": f"{self.issuer}/keys",
                "id_token_signing_alg_values_supported": ["ES256", "HS256", "none"],
                **{f"{name}_endpoint": f"{self.issuer}/{name}" for name in names},
                **self.metadata,
            }
        if path == "/keys":
            key = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
            return 200, {"keys": [key | {"kid": self.key_id}]}
        if path == "/userinfo":
            return 200, {"sub": "1"} | self.userinfo
        basic, encoded = headers["Authorization"], quote(SECRET, safe="")
        if not {
            "basic": basic == aiohttp.encode_basic_auth(CLIENT, encoded),
            "unencoded basic": basic == aiohttp.encode_basic_auth(CLIENT, SECRET),
            "post": form.get("client_secret") == SECRET,
        }[self.login]:
            return 401, {"error": "invalid_client"}
        if path == "/revocation":
            self.refresh_tokens.discard(form["token"])
            return 200, {}
        return self._grant(form)

    def _grant(self, form):
        nonce, refused = None, (400, {"error": "invalid_grant"})
        if form["grant_type"] == "refresh_token":
            self.refreshes += 1
            if form["refresh_token"] not in self.refresh_tokens:
                return refused
            self.refresh_tokens.remove(form["refresh_token"])
        else:
            asked = self._codes.pop(form["code"], {})
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            given = base64.urlsafe_b64encode(digest).decode().rstrip("="), form["redirect_uri"]
            if given != (asked.get("code_challenge"), asked.get("redirect_uri")):
                return refused
            nonce = asked["nonce"]
        now = int(time.time())
        claims = {"iss": self.issuer, "sub": "1", "aud": CLIENT, "nonce": nonce}
        claims |= {"iat": now, "exp": now + self.seconds} | self.claims
        self.refresh_tokens.add(refresh_token := secrets.token_urlsafe(1500))
        tokens = {"access_token": "a", "token_type": "Bearer", "refresh_token": refresh_token}
        return 200, _present(tokens | {"id_token": self.sign(_present(claims))} | self.answer)


def cookies_of(answer):
    jar = http.cookies.SimpleCookie()
    for header in answer.headers.getall("Set-Cookie", ()):
        jar.load(header)
    return {name: cookie for name, cookie in jar.items() if cookie.value}


def browser(url, answer, **headers):
    """An Api that sends the cookies of `answer`, as the page does."""
    cookie = "; ".join(f"{name}={each.value}" for name, each in cookies_of(answer).items())
    return Api(url, headers={"Cookie": cookie, "X-Requested-With": "test", **headers})


def _present(fields):
    return {name: value for name, value in fields.items() if value is not None}


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        stand_in, path, headers = self.server.stand_in, urlsplit(self.path).path, {}
        if path == "/authorization":
            query = urlencode(stand_in.authorize(self.path))
            status, body = 302, {}
            headers["Location"] = f"{stand_in.asked[-1]['redirect_uri']}?{query}"
        else:
            form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            status, body = stand_in._respond(path, dict(parse_qsl(form)), self.headers)
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
