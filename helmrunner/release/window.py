"""Times of the week at which upgrades may start, such as `Mon-Thu 09:00-16:00 Europe/Berlin`."""

import functools
import re
import zoneinfo
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_HOURS = re.compile(r"(\d{1,2}):([0-5]\d)-(\d{1,2}):([0-5]\d)", re.ASCII)
_DAY = 24 * 60
_MAX_CHARACTERS = 1000
_EXAMPLE = '"Mon-Thu 09:00-16:00 Europe/Berlin"'


@dataclass(frozen=True)
class _Range:
    days: frozenset[int]
    """The days on which it begins."""
    start: int
    end: int
    """The end, in wall-clock minutes after that day's midnight. It may lie in the next day."""
    zone: tzinfo

    def covers(self, moment: datetime) -> bool:
        local = moment.astimezone(self.zone)
        minute, day = local.hour * 60 + local.minute, local.weekday()
        return (day in self.days and self.start <= minute < self.end) or (
            (day - 1) % 7 in self.days and minute + _DAY < self.end
        )

    def possible_openings(self, after: datetime) -> Iterator[datetime]:
        first = datetime.combine(after.astimezone(self.zone).date(), time())
        for offset in range(-1, 16):  # Two weeks, as a clock change may skip a whole range.
            wall = first + timedelta(days=offset, minutes=self.start)
            if wall.weekday() in self.days:
                early, late = sorted(
                    wall.replace(tzinfo=self.zone, fold=fold).astimezone(UTC) for fold in (0, 1)
                )
                # The two folds differ around a clock change, which may itself be the opening.
                minutes = int((late - early).total_seconds()) // 60
                yield from (early + timedelta(minutes=n) for n in range(minutes + 1))


@dataclass(frozen=True)
class Window:
    ranges: tuple[_Range, ...]

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def parse(text: str) -> "Window":
        """Parses a window. Raises ValueError.

        A list of days applies to the time ranges after it, and a time zone to all ranges before it.
        """
        if len(text) > _MAX_CHARACTERS:
            raise ValueError(f"it is longer than {_MAX_CHARACTERS} characters")
        ranges: list[_Range] = []
        unzoned: list[tuple[frozenset[int], int, int]] = []
        days, days_used = frozenset(range(7)), True
        for word in re.findall(r"[^\s,;]+|;", re.sub(r"\s*[-\u2013]\s*", "-", text)):
            if word == ";" and days_used:
                days = frozenset(range(7))
            elif hours := _HOURS.fullmatch(word):
                unzoned.append((days, *_minutes(hours)))
                days_used = True
            elif named := _days(word):
                days, days_used = named if days_used else days | named, False
            elif unzoned and days_used:
                ranges += [_Range(*each, _zone(word)) for each in unzoned]
                unzoned, days = [], frozenset(range(7))
            else:
                raise ValueError(f"{word!r} is neither days nor hours, as in {_EXAMPLE}")
        ranges += [_Range(*each, UTC) for each in unzoned]
        if not ranges or not days_used:
            raise ValueError(f"it needs hours, as in {_EXAMPLE}")
        return Window(tuple(ranges))

    def is_open(self, moment: datetime) -> bool:
        return any(each.covers(moment) for each in self.ranges)

    def next_opening(self, after: datetime) -> datetime:
        """When the window next opens, in the time zone of the range that opens."""
        return min(
            (
                moment.astimezone(each.zone)
                for each in self.ranges
                for moment in each.possible_openings(after)
                if moment > after and each.covers(moment)
            ),
            key=datetime.timestamp,
        )


def _minutes(hours: re.Match[str]) -> tuple[int, int]:
    start, end = int(hours[1]) * 60 + int(hours[2]), int(hours[3]) * 60 + int(hours[4])
    if start >= _DAY or end > _DAY or start == end:
        raise ValueError(f"{hours[0]} is no range of hours; a whole day is 00:00-24:00")
    return start, end if end > start else end + _DAY


def _days(word: str) -> frozenset[int] | None:
    names = word.lower().split("-")
    found = [n for name in names for n, day in enumerate(_DAYS) if name in (day, day[:3])]
    if len(found) != len(names) or len(names) > 2:
        return None
    return frozenset((found[0] + n) % 7 for n in range((found[-1] - found[0]) % 7 + 1))


def _zone(name: str) -> tzinfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is no time zone, days or hours, as in {_EXAMPLE}") from None
