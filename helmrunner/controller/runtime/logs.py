"""Log lines, as JSON or for a terminal, that name the object being reconciled."""

import contextvars
import json
import logging
import re
import sys
import traceback
import uuid
from datetime import UTC, datetime
from typing import Any

import pydantic

from helmrunner.api.resources import HELM_RELEASE, SOURCE_GROUP, Key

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
    # Below WARNING, libraries log bodies, headers and command lines, so they stay at WARNING.
    logging.basicConfig(handlers=[handler], level=max(_LEVELS[level], logging.WARNING), force=True)
    logging.getLogger("helmrunner").setLevel(_LEVELS[level])
    for quotes_its_input in ("pyhelm3", "kubernetes", "kopf.objects"):
        logging.getLogger(quotes_its_input).setLevel(logging.CRITICAL + 1)
    logging.captureWarnings(True)


def attach(controller: str, kind: str, key: Key) -> None:
    """Names the object in every line that the current task, and those that it starts, will log."""
    subject = {"controller": controller, "kind": kind, **key._asdict()}
    _subject.set(subject | {"reconcileID": str(uuid.uuid4())})


def describe(error: BaseException) -> str:
    """An error's message, without the input that pydantic would quote."""
    if not isinstance(error, pydantic.ValidationError):
        return str(error)
    problems = error.errors(include_input=False, include_url=False)
    return "; ".join(f"{'.'.join(map(str, p['loc']))}: {p['msg']}" for p in problems)


class JsonFormatter(logging.Formatter):
    """Writes the fields of Flux's controllers, which `flux logs` and dashboards select by."""

    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, Any] = _fields(record)
        if fields["level"] == "warning":  # Flux has no such level.
            fields |= {"level": "info", "msg": f"warning: {fields['msg']}"}
        elif fields["level"] == "critical":
            fields["level"] = "error"
        if fields["level"] == "error" and "reason" in fields:
            fields.setdefault("error", fields["reason"])
        if kind := fields.pop("kind", None):
            group = HELM_RELEASE.group if kind == HELM_RELEASE.kind else SOURCE_GROUP
            fields |= {
                "controller": fields.get("controller", kind).lower(),
                "controllerGroup": group,
                "controllerKind": kind,
                kind: {"name": fields["name"], "namespace": fields["namespace"]},
            }
        return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


class ConsoleFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        parts = [fields["ts"], f"{fields['level']:<7}"]
        if "name" in fields:
            kind = fields.get("controller") or fields["kind"]
            parts.append(f"{kind} {Key(fields['namespace'], fields['name'])}:")
        if "reason" in fields:
            parts.append(f"{fields['reason']}:")
        parts.append(": ".join(fields[name] for name in ("msg", "error") if name in fields))
        text = "\n".join(filter(None, [" ".join(parts), fields.get("stacktrace")]))
        # Further lines are indented, so that no message can imitate another log entry.
        return text.replace("\n", "\n    ")


def _fields(record: logging.LogRecord) -> dict[str, str]:
    moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
    message, error = _split(record)
    fields = {
        "level": record.levelname.lower(),
        "ts": moment.replace("+00:00", "Z"),
        "logger": record.name,
        "msg": _redact(message),
    }
    fields |= _subject.get({}) | getattr(record, "fields", {})
    if error is not None:
        fields["error"] = _redact(describe(error) or type(error).__name__)
    if record.exc_info and record.exc_info[1]:
        fields["stacktrace"] = _redact(_stacktrace(record.exc_info[1]))
    return fields


def _split(record: logging.LogRecord) -> tuple[str, BaseException | None]:
    """The message and its error: the argument of a final `: %s`, or else the logged exception."""
    template, arguments = str(record.msg), record.args
    last = arguments[-1] if isinstance(arguments, tuple) and arguments else None
    if isinstance(arguments, tuple) and isinstance(last, BaseException) and template[-4:] == ": %s":
        return template[:-4] % arguments[:-1], last
    return record.getMessage(), record.exc_info[1] if record.exc_info else None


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
