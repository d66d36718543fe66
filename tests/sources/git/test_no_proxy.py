from helmrunner.sources.git import transport
from helmrunner.sources.git.remote import Credentials, Remote


async def test_no_proxy_has_the_forms_of_go(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "*.corp.invalid")
    for host, proxy in [("git.corp.invalid", None), ("git.invalid", "http://127.0.0.1:1")]:
        async with transport.settings(Remote(f"https://{host}/a", Credentials())) as settings:
            assert (settings.config.get("http.proxy"), settings.environment) == (proxy, {})
