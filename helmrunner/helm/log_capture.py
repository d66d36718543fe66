"""Captures the log of one action: Helm's stderr, and the runner's own lines."""

import re

MAX_LINES = 40
MAX_LINE_BYTES = 16 * 2**10
MAX_CAUSE_LINES = 60

_STRUCTURED = re.compile(r'level=(\w+) msg=(?:"((?:[^"\\]|\\.)*)"|(\S+))(.*)')
_ERROR_PREFIX = re.compile(r"^Error: (?:INSTALLATION FAILED: |UPGRADE FAILED: )?")
_NOISE = {
    "executing plugin command",
    "getting last revision",
    "getting release history",
    "number of dependencies in the chart",
}
# Lines are cut after this text, because the rest is a whole patch, which may be of a Secret.
_REFUSED_PATCH = "patch: Invalid value"
_DEBUG_HINT = "Use --debug flag to render out invalid YAML"


class ActionLog:
    """Keeps the latest distinct lines with their counts, and Helm's final error separately."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._error: list[str] = []
        self._unfinished = b""

    def add(self, line: str) -> None:
        line = "".join(line.partition(_REFUSED_PATCH)[:2])
        self._counts[line] = self._counts.pop(line, 0) + 1
        if len(self._counts) > MAX_LINES:
            del self._counts[next(iter(self._counts))]

    def feed(self, stderr: bytes) -> None:
        *lines, rest = (self._unfinished + stderr).split(b"\n")
        self._unfinished = rest[:MAX_LINE_BYTES]
        for line in lines:
            self._add_helm_line(line[:MAX_LINE_BYTES].decode(errors="replace").rstrip())

    @property
    def error(self) -> str:
        return "\n".join(self._error)

    def forget_error(self) -> None:
        self._error.clear()

    def lines(self) -> list[str]:
        return [line if n == 1 else f"{line} (x{n})" for line, n in self._counts.items()]

    def _add_helm_line(self, line: str) -> None:
        if not line or line == _DEBUG_HINT:
            return
        if structured := _STRUCTURED.fullmatch(line):
            level, quoted, bare, attributes = structured.groups()
            if quoted in _NOISE:
                return
            prefix = "" if level in ("DEBUG", "INFO") else f"{level.lower()}: "
            self.add(f"{prefix}{quoted or bare or ''}{attributes}")
        elif _ERROR_PREFIX.match(line):
            self._error.append(_ERROR_PREFIX.sub("", line))
        elif not self._error:
            self.add(line)
        elif len(self._error) < MAX_CAUSE_LINES:
            self._error.append(line)
        else:
            # Keep the last line: Helm lists the unready objects first, and then the timeout.
            self._error[-1] = line
