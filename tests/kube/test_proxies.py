import pytest

from helmrunner.kube import proxies

PROXY = "http://proxy.test:3128"


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost LOCALHOST 127.0.0.1 127.9.9.9 ::1 [::1] ::ffff:127.0.0.1", "a.localhost"),
        ("corp.test", "corp.test a.b.corp.test A.Corp.Test", "mycorp.test corp.test.x"),
        (".corp.test", "a.corp.test", "corp.test"),
        ("*.corp.test", "a.corp.test", "corp.test"),
        ("a.test, * ,b.test", "c.test 10.0.0.1", ""),
        (" A.test ,,:443, b.test:443,c.test:80", "a.test b.test", "c.test d.test"),
        ("10.1.2.3/16,fd00::/8,bad/8", "10.1.0.1 fd00::1 ::ffff:10.1.0.1", "10.2.0.1 fe00::1 bad"),
        ("10.0.0.1,10.0.0.2:443,10.0.0.3:80,.4", "10.0.0.1 10.0.0.2", "10.0.0.3 10.0.0.4"),
        ("fd00::1,[fd00::2]:443,[fd00::3]:80", "fd00:0::1 [fd00::2]", "fd00::3"),
        ("bücher.test", "xn--bcher-kva.test a.bücher.test", "bucher.test"),
    ],
)
def test_no_proxy_has_the_forms_of_go(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    expected = dict.fromkeys(direct.split()) | dict.fromkeys(proxied.split(), PROXY)
    assert {host: proxies.from_environment("https", host, 443) for host in expected} == expected


def test_each_scheme_has_its_variable_and_upper_case_wins(monkeypatch):
    monkeypatch.setenv("http_proxy", "lower.test:1")
    monkeypatch.setenv("HTTP_PROXY", "")
    assert proxies.from_environment("http", "a.test", 80) == "http://lower.test:1"
    assert proxies.from_environment("https", "a.test", 443) is None
    monkeypatch.setenv("HTTP_PROXY", "socks5://upper.test")
    assert proxies.from_environment("http", "a.test", 80) == "socks5://upper.test"
    monkeypatch.setenv("no_proxy", "a.test")
    assert proxies.from_environment("http", "a.test", 80) is None
