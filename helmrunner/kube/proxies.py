"""Chooses a proxy from the environment by Go's rules, so that kubectl's and Flux's values fit."""

import contextlib
import ipaddress
import os
import re

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_WITH_PORT = re.compile(r"(?:\[(.*)\]|([^:]*)):([^:]*)")


def from_environment(scheme: str, host: str, port: int) -> str | None:
    """The URL of the proxy for a server, or None to connect directly."""
    proxy = _variable(f"{scheme}_proxy") if scheme in ("http", "https") else ""
    host = _ascii(host.strip("[]").lower())
    address = _address(host)
    if not proxy or host == "localhost" or (address and address.is_loopback):
        return None
    entries = (entry.strip() for entry in _variable("no_proxy").lower().split(","))
    if any(_excludes(entry, address or host, port) for entry in entries):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _excludes(entry: str, host: str | _Address, port: int) -> bool:
    if entry == "*":
        return True
    if "/" in entry:
        with contextlib.suppress(ValueError):
            return not isinstance(host, str) and host in ipaddress.ip_network(entry, strict=False)
    if parts := _WITH_PORT.fullmatch(entry):
        if parts[3] not in ("", str(port)):
            return False
        entry = parts[1] or parts[2] or ""
    if not isinstance(host, str):
        return _address(entry) == host
    if entry.startswith(("*.", ".")):
        return host.endswith("." + _ascii(entry.partition(".")[2]))
    return bool(entry) and f".{host}".endswith(f".{_ascii(entry)}")


def _address(text: str) -> _Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _ascii(name: str) -> str:
    try:
        return name.encode("idna").decode()
    except UnicodeError:
        return name
