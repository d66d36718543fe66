import pytest

from helmrunner.masking import passwords

SERVICE = {"kind": "Service", "metadata": {"name": "shop-postgres", "namespace": "shop"}}
PEM = "-----BEGIN {0}-----\nMIIEvQIBADANBgkqhkiG9w0B\n-----END {0}-----\n"


@pytest.mark.parametrize(
    ("key", "value", "masked"),
    [
        ("password", "x7Kq", ["x7Kq"]),
        ("DB_PASSWORD", "sunflower\n", ["sunflower"]),
        ("seed", "aB3dE5gH", ["aB3dE5gH"]),
        ("seed", "made-by-the-chart", ["made-by-the-chart"]),
        ("rootUser", "Zq81LmNo0PqR", ["Zq81LmNo0PqR"]),
        ("url", "db://app:s3cret@db", ["db://app:s3cret@db", "s3cret"]),
        ("app.ini", 'user = admin\npassword = "two words"\ntoken = ${TOKEN}\n', ["two words"]),
        ("tls.key", PEM.format("PRIVATE KEY"), ["MIIEvQIBADANBgkqhkiG9w0B"]),
        ("tls.crt", PEM.format("CERTIFICATE"), []),
        ("admin-user", "admin", []),
        ("host", "smtp.example.com", []),
        ("upstream", "http://shop-postgres.shop.svc.cluster.local:5432", []),
        ("level", "information", []),
        ("usePassword", "true", []),
        ("password", "postgres", []),
    ],
)
def test_what_counts_as_a_password(key, value, masked):
    secret = {"apiVersion": "v1", "kind": "Secret", "stringData": {key: value}}
    assert passwords.of([SERVICE, secret]) == set(masked)
