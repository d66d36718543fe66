"""The types go-yaml v2 gives to unquoted scalars, and Go's spelling of floats."""

import math
import re
import struct
from decimal import Decimal

Scalar = str | int | float | bool | None

INT64 = range(-(2**63), 2**63)

_WORDS: dict[str, Scalar] = {
    word: value
    for value, words in (
        (True, "y Y yes Yes YES true True TRUE on On ON"),
        (False, "n N no No NO false False FALSE off Off OFF"),
        (None, "~ null Null NULL"),
        (math.nan, ".nan .NaN .NAN"),
        (math.inf, ".inf .Inf .INF +.inf +.Inf +.INF"),
        (-math.inf, "-.inf -.Inf -.INF"),
    )
    for word in words.split()
}
_WORDS[""] = None
_INTEGER = re.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})"
    r"|0b(?P<signed_binary>[-+][01]+)"
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_FRACTION = re.compile(r"\.[0-9]+(?:_[0-9]+)*(?:[eE][-+]?[0-9]+(?:_[0-9]+)*)?")


def resolve(text: str) -> Scalar:
    """Type a plain scalar. Dates stay strings; infinities and NaN come through."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    if text[0] == ".":
        return _finite(text, text) if _FRACTION.fullmatch(text) else text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        if match["signed_binary"]:
            number = int(match["signed_binary"], 2)
        else:
            number = int(digits, 8 if match["octal"] else 0)
        if number in INT64 or (0 < number < 2**64 and "+" not in digits):
            return number
    return _finite(digits, text) if _FLOAT.fullmatch(digits) else text


def _finite(digits: str, otherwise: str) -> float | str:
    number = float(digits)
    return number if math.isfinite(number) else otherwise


def format_float(number: float) -> str:
    """Go's shortest `g` format, with YAML's words for infinities and NaN."""
    if not math.isfinite(number):
        return repr(number).replace("inf", ".inf").replace("nan", ".nan")
    exact = Decimal(repr(number)).normalize()
    if -4 <= exact.adjusted() < 6:
        return f"{exact:f}"
    return f"{exact.scaleb(-exact.adjusted()):f}e{exact.adjusted():+03d}"


def format_float32(number: float) -> str:
    """As `format_float`, with only the digits that single precision keeps."""
    try:
        single = struct.pack("<f", number)
    except OverflowError:
        return format_float(math.copysign(math.inf, number))
    (rounded,) = struct.unpack("<f", single)
    for digits in range(1, 10):
        short = float(f"{rounded:.{digits}g}")
        if abs(short) < 3.4028235677e38 and struct.pack("<f", short) == single:
            break
    return format_float(short)
