"""Log lines, as JSON or for a terminal, that name the object being reconciled."""

import contextvars
import json
import logging
import re
import sys
import traceback
import uuid
from datetime import UTC, datetime

import pydantic

from helmrunner.api.resources import Key

_LEVELS = {
    "trace": logging.DEBUG,
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "error": logging.ERROR,
}
_CREDENTIALS = re.compile(
    r"(?P<header>authorization['\"]?\s*[:=,]\s*['\"]?(?:bearer|basic) )[^\s'\"]+"
    r"|(?P<scheme>://)[^\s/@]+(?=@)"
    # aiohttp's connection errors show a proxy's credentials this way.
    r"|(?P<proxy>BasicAuth\().*?(?=, encoding=)",
    re.IGNORECASE,
)

_subject: contextvars.ContextVar[dict[str, str]] = contextvars.ContextVar("subject")


def configure(*, level: str, encoding: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter() if encoding == "json" else ConsoleFormatter())
    # Below WARNING, libraries log bodies, headers and command lines, so our level is not theirs.
    logging.basicConfig(handlers=[handler], level=max(_LEVELS[level], logging.WARNING), force=True)
    logging.getLogger("helmrunner").setLevel(_LEVELS[level])
    for quotes_its_input in ("pyhelm3", "kubernetes", "kopf.objects"):
        logging.getLogger(quotes_its_input).setLevel(logging.CRITICAL + 1)
    logging.captureWarnings(True)


def attach(controller: str, key: Key) -> None:
    """Names the object in every line that the current task, and those that it starts, will log."""
    _subject.set({"controller": controller, **key._asdict(), "reconcileID": str(uuid.uuid4())})


def describe(error: BaseException) -> str:
    """An error's message, without the input that pydantic would quote."""
    if not isinstance(error, pydantic.ValidationError):
        return str(error)
    problems = error.errors(include_input=False, include_url=False)
    return "; ".join(f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in problems)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record), ensure_ascii=False, separators=(",", ":"))


class ConsoleFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        parts = [fields["ts"], f"{fields['level']:<7}"]
        if "name" in fields:
            kind = fields.get("controller") or fields["kind"]
            parts.append(f"{kind} {Key(fields['namespace'], fields['name'])}:")
        if "reason" in fields:
            parts.append(f"{fields['reason']}:")
        text = "\n".join(
            filter(None, [" ".join([*parts, fields["msg"]]), fields.get("stacktrace")])
        )
        # Indented, so that each entry begins at the margin and no message can pass for one.
        return text.replace("\n", "\n    ")


def _fields(record: logging.LogRecord) -> dict[str, str]:
    moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
    fields = {
        "level": record.levelname.lower(),
        "ts": moment.replace("+00:00", "Z"),
        "msg": _redact(record.getMessage()),
        "logger": record.name,
    }
    fields |= _subject.get({}) | getattr(record, "fields", {})
    if record.exc_info and record.exc_info[1]:
        fields["stacktrace"] = _redact(_stacktrace(record.exc_info[1]))
    return fields


def _stacktrace(error: BaseException) -> str:
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        if isinstance(link, BaseExceptionGroup):
            link = link.exceptions[0]
        else:
            link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return "\nwhich led to\n".join(
        f"{''.join(traceback.format_tb(e.__traceback__))}{type(e).__name__}: {describe(e)}"
        for e in reversed(chain)
    )


def _redact(text: str) -> str:
    return _CREDENTIALS.sub(lambda found: f"{found[found.lastgroup or 0]}***", text)
