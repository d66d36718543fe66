"""A real OpenID provider with its own login page: Debian's glewlwyd, on loopback."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
from pathlib import Path

import aiohttp
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.oidc.stand_in import CLIENT, SECRET
from tests.support.ports import free_port
from tests.support.waiting import eventually

PASSWORD = "a password of the test's"

_SCHEMA = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
_PAGES = Path("/usr/share/glewlwyd/webapp")
_CONFIG = """
port={port}
bind_address="127.0.0.1"
external_url="{url}"
login_url="login.html"
api_prefix="api"
static_files_path="{folder}/pages/"
static_files_mime_types=(
  {{extension=".html"; mime_type="text/html"}},
  {{extension=".css"; mime_type="text/css"}},
  {{extension=".js"; mime_type="text/javascript"}},
  {{extension=".json"; mime_type="application/json"}}
)
log_mode="console"
log_level="INFO"
cookie_secure=0
admin_scope="g_admin"
profile_scope="g_profile"
user_module_path="/usr/lib/glewlwyd/user"
client_module_path="/usr/lib/glewlwyd/client"
user_auth_scheme_module_path="/usr/lib/glewlwyd/scheme"
user_middleware_module_path="{folder}/none"
plugin_module_path="/usr/lib/glewlwyd/plugin"
hash_algorithm="SHA512"
database={{type="sqlite3"; path="{folder}/database"}}
"""


class Glewlwyd:
    """Its tokens last `seconds`, it demands PKCE, and each refresh token works once."""

    def __init__(self, program, folder, *, seconds):
        self._program, self._folder, self._seconds = program, folder, seconds
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.issuer = f"{self.url}/api/oidc"
        self._process = None

    async def set_up(self):
        folder = self._folder
        (folder / "none").mkdir(parents=True)
        # The package's config.json is a link to a folder that holds the file.
        shutil.copytree(_PAGES, folder / "pages", ignore=shutil.ignore_patterns("config.json"))
        shutil.copy(next((_PAGES / "config.json").glob("*.json")), folder / "pages/config.json")
        (folder / "config").write_text(_CONFIG.format(port=self._port, url=self.url, folder=folder))
        with contextlib.closing(sqlite3.connect(folder / "database")) as database:
            database.executescript(f"BEGIN; {_SCHEMA.read_text()}; COMMIT;")
            groups = {"multiple": True, "read": True, "write": True}
            stored = {"use-glewlwyd-connection": True, "data-format": {"groups": groups}}
            stored["pbkdf2-iterations"] = 1000
            update = "UPDATE g_user_module_instance SET gumi_parameters = ?"
            database.execute(update, [json.dumps(stored)])
            database.execute("UPDATE g_scope SET gs_password_required = 1")
            database.commit()
        await self.start()
        await self._administer("POST", "/mod/plugin/", self._plugin())

    async def start(self):
        async def answers():
            assert self._process.poll() is None, self.log
            with contextlib.suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", f"{self.url}/config") as response:
                    return response.ok
            return False

        with (self._folder / "log").open("ab") as log:
            command = [self._program, f"--config-file={self._folder / 'config'}"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        await eventually(answers, timeout=20)

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    @property
    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def working_refresh_tokens(self):
        with contextlib.closing(sqlite3.connect(self._folder / "database")) as database:
            query = "SELECT count(*) FROM gpo_refresh_token WHERE gpor_enabled = 1"
            return database.execute(query).fetchone()[0]

    async def add_client(self, server_url):
        client = {"client_id": CLIENT, "name": CLIENT, "confidential": True, "enabled": True}
        client |= {
            "client_secret": SECRET,
            "token_endpoint_auth_method": ["client_secret_basic"],
            "authorization_type": ["code", "refresh_token", "delete_token"],
            "redirect_uri": [f"{server_url}/oidc/callback"],
            "scope": [],
        }
        await self._administer("POST", "/client/", client)

    async def put_user(self, name, groups, *, is_new=True):
        user = {"username": name, "email": f"{name}@example.com", "groups": groups}
        user |= {"scope": ["openid"], "enabled": True, "password": PASSWORD}
        await self._administer(*(("POST", "/user/") if is_new else ("PUT", f"/user/{name}")), user)

    async def _administer(self, method, path, body):
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
            login = {"username": "admin", "password": "password"}  # The schema's own.
            for request in [("POST", "/auth/", login), (method, path, body)]:
                verb, url, data = request[0], f"{self.url}/api{request[1]}", request[2]
                async with session.request(verb, url, json=data) as response:
                    assert response.ok, (url, await response.text(), self.log)

    def _plugin(self):
        key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        groups = {"name": "groups", "user-property": "groups", "type": "string", "mandatory": True}
        parameters = {
            "iss": self.issuer,
            "jwt-type": "rsa",
            "jwt-key-size": "256",
            "key": key.private_bytes(pem, *plain).decode(),
            "cert": public.decode(),
            "jwks-show": True,
            "access-token-duration": self._seconds,
            "refresh-token-duration": 3600,
            "refresh-token-one-use": "always",
            "code-duration": 600,
            "auth-type-code-enabled": True,
            "auth-type-refresh-enabled": True,
            "pkce-allowed": True,
            "pkce-required": True,
            "introspection-revocation-allowed": True,
            "introspection-revocation-allow-target-client": True,
            "email-claim": "mandatory",
            "claims": [groups],
            "allowed-scope": ["openid"],
        }
        return {"module": "oidc", "name": "oidc", "display_name": "OIDC", "parameters": parameters}
