"""Kubernetes label selectors, in the form that `kubectl -l` takes."""

import operator
import re
from collections.abc import Callable, Mapping

MAX_LENGTH = 4096

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]*[a-z0-9])?/)?{_NAME}"
_VALUE = rf"\s*(?:{_NAME}\s*)?"
_REQUIREMENT = re.compile(
    rf"""\s*(?:
        !\s*(?P<absent>{_KEY})\s*
      | (?P<key>{_KEY})(?:
            \s*(?P<equality>==|!=|=)(?P<value>{_VALUE})
          | \s*(?P<order>[<>])\s*(?P<number>\d+)\s*
          | \s+(?P<set>in|notin)\s*\((?P<values>{_VALUE}(?:,{_VALUE})*)\)\s*
          | \s*
        )
    )""",
    re.VERBOSE | re.ASCII,
)
_COMMA_OUTSIDE_PARENTHESES = re.compile(r",(?![^(]*\))")

Labels = Mapping[str, str]


class Selector:
    """Matches objects that no watch has filtered, such as the answers to our own writes."""

    def __init__(self, text: str = "") -> None:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"a selector may have at most {MAX_LENGTH} characters")
        self.text = text.strip()
        parts = _COMMA_OUTSIDE_PARENTHESES.split(self.text) if self.text else []
        requirements = [_parse(part) for part in parts]
        self._requirements = [_test(requirement) for requirement in requirements]
        self.keys = {requirement["key"] or requirement["absent"] for requirement in requirements}

    def matches(self, labels: Labels) -> bool:
        return all(requirement(labels) for requirement in self._requirements)


def _parse(text: str) -> re.Match[str]:
    if not (found := _REQUIREMENT.fullmatch(text)):
        raise ValueError(
            f"{text.strip()!r} is not a label requirement such as "
            "key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)"
        )
    return found


def _test(found: re.Match[str]) -> Callable[[Labels], bool]:
    key = found["key"] or found["absent"]
    if found["equality"] or found["set"]:
        values = {value.strip() for value in (found["value"] or found["values"] or "").split(",")}
        wanted = found["equality"] != "!=" and found["set"] != "notin"
        return lambda labels: (labels.get(key) in values) == wanted
    if found["order"]:
        compare, bound = operator.lt if found["order"] == "<" else operator.gt, int(found["number"])
        return lambda labels: labels.get(key, "").isdecimal() and compare(int(labels[key]), bound)
    return lambda labels: (key in labels) != bool(found["absent"])
