"""Header compression, on the examples of RFC 7541's appendix C."""

import pytest

from helmrunner.helm.gateway.http2 import hpack

HOST = (":authority", "www.example.com")
FIRST = [(":method", "GET"), (":scheme", "http"), (":path", "/"), HOST]
THIRD = [(":method", "GET"), (":scheme", "https"), (":path", "/index.html"), HOST]
PLAIN = (
    "828684410f7777772e6578616d706c652e636f6d",
    "828684be58086e6f2d6361636865",
    "828785bf400a637573746f6d2d6b65790c637573746f6d2d76616c7565",
)
HUFFMAN = (
    "828684418cf1e3c2e5f23a6ba0ab90f4ff",
    "828684be5886a8eb10649cbf",
    "828785bf408825a849e95ba97d7f8925a849e95bb8e8b4bf",
)


@pytest.mark.parametrize("blocks", [PLAIN, HUFFMAN])
def test_later_requests_refer_to_earlier_ones(blocks):
    decoder = hpack.Decoder()
    assert [decoder.decode(bytes.fromhex(block)) for block in blocks] == [
        FIRST,
        [*FIRST, ("cache-control", "no-cache")],
        [*THIRD, ("custom-key", "custom-value")],
    ]


def test_the_oldest_entry_leaves_a_full_table():
    decoder = hpack.Decoder()
    room_for_two, entries = b"\x3f\x25", b"".join(b"\x40\x01k\x01%d" % n for n in range(3))
    assert decoder.decode(room_for_two + entries + b"\xbe\xbf")[3:] == [("k", "2"), ("k", "1")]
    with pytest.raises(hpack.ProtocolError):
        decoder.decode(b"\xc0")


@pytest.mark.parametrize("length", [0, 126, 127, 128, 254, 255, 20_000])
def test_what_we_write_can_be_read(length):
    block = hpack.encode([("Warning", "x" * length)])
    assert hpack.Decoder().decode(block) == [("warning", "x" * length)]


@pytest.mark.parametrize(
    "block", ["80", "be", "41", "410561", "ffffffffffff01", "418100", "4182ffff", "4184ffffffff"]
)
def test_a_broken_block_is_refused(block):
    with pytest.raises(hpack.ProtocolError):
        hpack.Decoder().decode(bytes.fromhex(block))
