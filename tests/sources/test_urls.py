import pytest

from helmrunner.sources import urls


@pytest.mark.parametrize(
    ("repository", "reference", "expected"),
    [
        ("https://a.test/charts", "x.tgz", "https://a.test/charts/x.tgz"),
        ("https://a.test/charts//", "../x.tgz", "https://a.test/x.tgz"),
        ("https://a.test/g%2Fp?sig=1", "x.tgz", "https://a.test/g%2Fp/x.tgz?sig=1"),
        ("https://a.test/charts?sig=1", "/x.tgz", "https://a.test/x.tgz?sig=1"),
        ("https://u:p@a.test?sig=1", "//b.test/x.tgz", "https://b.test/x.tgz"),
        ("https://u:p@a.test?sig=1", "https://b.test/x.tgz", "https://b.test/x.tgz"),
    ],
)
def test_below(repository, reference, expected):
    assert urls.below(repository, reference) == expected


@pytest.mark.parametrize(
    ("home", "target", "covered"),
    [
        ("https://a.test", "https://A.test:443/x", True),
        ("http://a.test", "https://a.test", True),
        ("https://a.test", "http://a.test", False),
        ("https://a.test", "https://a.test:8443", False),
        ("https://a.test", "https://cdn.a.test", False),
        ("http://a.test", "https://b.test", False),
    ],
)
def test_where_credentials_may_go(home, target, covered):
    assert urls.origin(home).covers(urls.origin(target)) is covered


@pytest.mark.parametrize("password", ["hush", "hush@x", "hush/x", "hush#x", "hush?x", "hush/x#y"])
def test_redaction_survives_unescaped_passwords(password):
    assert "hush" not in urls.redact(f"https://user:{password}@a.test/charts?token=hush")


def test_redaction_keeps_the_address():
    assert urls.redact("https://u:p@a.test:1/charts?token=x") == "https://a.test:1/charts"
