"""HTTP/2's header compression (RFC 7541). We read all of it, and write plain literals."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator

Header = tuple[str, str]

_TABLE_BYTES = 4096
"""The size of the dynamic table, since we never announce another."""
_ENTRY_BYTES = 32
_STATIC_TEXT = """
    :authority :method=GET :method=POST :path=/ :path=/index.html :scheme=http :scheme=https
    :status=200 :status=204 :status=206 :status=304 :status=400 :status=404 :status=500
    accept-charset accept-encoding=gzip,+deflate accept-language accept-ranges accept
    access-control-allow-origin age allow authorization cache-control content-disposition
    content-encoding content-language content-length content-location content-range content-type
    cookie date etag expect expires from host if-match if-modified-since if-none-match if-range
    if-unmodified-since last-modified link location max-forwards proxy-authenticate
    proxy-authorization range referer refresh retry-after server set-cookie
    strict-transport-security transfer-encoding user-agent vary via www-authenticate
"""
_STATIC = [each.replace("+", " ").partition("=")[::2] for each in _STATIC_TEXT.split()]
_BYTES_BY_CODE_LENGTH = {
    5: b"012aceiost",
    6: b" %-./3456789=A_bdfghlmnpru",
    7: b":BCDEFGHIJKLMNOPQRSTUVWYjkqvwxyz",
    8: b"&*,;XZ",
    10: b'!"()?',
    11: b"'+|",
    12: b"#>",
    13: b"\x00$@[]~",
    14: b"^}",
    15: b"<`{",
    19: bytes.fromhex("5cc3d0"),
    20: bytes.fromhex("808283a2b8c2e0e2"),
    21: bytes.fromhex("99a1a7acb0b1b3d1d8d9e3e5e6"),
    22: bytes.fromhex("8184858688929a9ca0a3a4a9aaadb2b5b9babbbdbec4c6e4e8e9"),
    23: bytes.fromhex("0187898a8b8c8d8f93959697989b9d9ea5a6a8aeafb4b6b7bcbfc5e7ef"),
    24: bytes.fromhex("098e9091949fabced7e1eced"),
    25: bytes.fromhex("c7cfeaeb"),
    26: bytes.fromhex("c0c1c8c9cacdd2d5dadbeef0f2f3ff"),
    27: bytes.fromhex("cbccd3d4d6dddedff1f4f5f6f7f8fafbfcfdfe"),
    28: bytes.fromhex("020304050607080b0c0e0f1011121314151718191a1b1c1d1e1f7fdcf9"),
    30: bytes.fromhex("0a0d16"),
}
"""The Huffman code of appendix B. It is canonical, so the lengths determine it."""


class ProtocolError(Exception):
    """The client broke the rules of HTTP/2."""


class Decoder:
    """Reads one connection's header blocks, in the order in which they were sent."""

    def __init__(self) -> None:
        self._table: collections.deque[tuple[Header, int]] = collections.deque()
        self._used, self._limit = 0, _TABLE_BYTES

    def decode(self, block: bytes) -> list[Header]:
        headers, rest = [], iter(block)
        try:
            for first in rest:
                if first & 0x80:
                    headers.append(self._entry(_integer(first, 7, rest)))
                elif first & 0x40:
                    headers.append(self._literal(_integer(first, 6, rest), rest))
                    self._add(headers[-1])
                elif first & 0x20:
                    self._limit = min(_integer(first, 5, rest), _TABLE_BYTES)
                    self._evict()
                else:
                    headers.append(self._literal(_integer(first, 4, rest), rest))
        except (StopIteration, IndexError):
            raise ProtocolError("a header is cut short, or names no entry of the table") from None
        return headers

    def _entry(self, index: int) -> Header:
        if index == 0:
            raise IndexError
        dynamic = index - len(_STATIC) - 1
        return _STATIC[index - 1] if dynamic < 0 else self._table[dynamic][0]

    def _literal(self, index: int, rest: Iterator[int]) -> Header:
        return self._entry(index)[0] if index else _string(rest), _string(rest)

    def _add(self, header: Header) -> None:
        size = len(header[0]) + len(header[1]) + _ENTRY_BYTES
        self._table.appendleft((header, size))
        self._used += size
        self._evict()

    def _evict(self) -> None:
        while self._used > self._limit:
            self._used -= self._table.pop()[1]


def encode(headers: Iterable[Header]) -> bytes:
    block = bytearray()
    for name, value in headers:
        block.append(0)
        for text in (name.lower().encode(), value.encode(errors="surrogateescape")):
            block.append(min(len(text), 0x7F))
            if (more := len(text) - 0x7F) >= 0:
                while more >= 0x80:
                    block.append(more & 0x7F | 0x80)
                    more >>= 7
                block.append(more)
            block += text
    return bytes(block)


def _integer(first: int, bits: int, rest: Iterator[int]) -> int:
    """The number that starts in the low `bits` of `first`."""
    most = (1 << bits) - 1
    if (number := first & most) < most:
        return number
    for shift in (0, 7, 14, 21):
        number += ((byte := next(rest)) & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ProtocolError("a number in a header is too large")


def _string(rest: Iterator[int]) -> str:
    """It has one character for each byte, so that its length is what the table counts."""
    first = next(rest)
    length = _integer(first, 7, rest)
    if len(data := bytes(itertools.islice(rest, length))) < length:
        raise ProtocolError("a header is cut short")
    if first < 0x80 or not data:
        return data.decode("latin-1")
    bits = f"{int.from_bytes(data):0{length * 8}b}"
    codes = _CODE.findall(bits)
    decoded = "".join(codes)
    if len(bits) - len(decoded) > 7 or bits != decoded.ljust(len(bits), "1"):
        raise ProtocolError("a header is not valid Huffman code")
    return "".join(map(_CHARACTERS.__getitem__, codes))


def _huffman_codes() -> Iterator[tuple[str, str]]:
    code = previous = 0
    for length, symbols in _BYTES_BY_CODE_LENGTH.items():
        code, previous = code << (length - previous), length
        for symbol in symbols:
            yield f"{code:0{length}b}", chr(symbol)
            code += 1


_CHARACTERS = dict(_huffman_codes())
_CODE = re.compile("|".join(_CHARACTERS))
