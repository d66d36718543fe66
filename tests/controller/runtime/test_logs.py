import contextvars
import json
import logging
import subprocess
import sys

import pydantic

from helmrunner.api.resources import SOURCE_GROUP, Key
from helmrunner.controller.runtime import logs

# With the fields that helm-controller 1.6.2 prints.
FLUX_LINE = {
    "level": "error",
    "ts": "2026-01-01T00:00:00.000Z",
    "msg": "Reconciler error",
    "controller": "helmrelease",
    "controllerGroup": "helm.toolkit.fluxcd.io",
    "controllerKind": "HelmRelease",
    "HelmRelease": {"name": "web", "namespace": "apps"},
    "namespace": "apps",
    "name": "web",
    "reconcileID": "00000000-0000-0000-0000-000000000000",
    "error": "the cause",
}


def test_a_line_names_its_object_and_quotes_no_refused_input(caplog):
    def reconcile():
        logs.attach("HelmRelease", "HelmRelease", Key("apps", "web"))
        try:
            try:
                pydantic.TypeAdapter(dict[str, int]).validate_python({"port": "hunter" + "2"})
            except ValueError as error:
                raise RuntimeError("no values") from error
        except RuntimeError:
            logging.getLogger("helmrunner.test").exception("first\nsecond")
        record = caplog.records[-1]
        return logs.JsonFormatter().format(record), logs.ConsoleFormatter().format(record)

    as_json, for_console = contextvars.Context().run(reconcile)
    line = json.loads(as_json)
    assert line.keys() == FLUX_LINE.keys() | {"logger", "stacktrace"}
    varying = ("ts", "msg", "reconcileID", "error")
    assert all(line[name] == FLUX_LINE[name] for name in FLUX_LINE if name not in varying)
    assert (line["msg"], line["error"]) == ("first\nsecond", "no values")
    assert "port: Input should be a valid integer" in line["stacktrace"]
    assert "hunter2" not in as_json + for_console
    assert "HelmRelease apps/web: first\n    second" in for_console


def test_warnings_and_events_take_the_form_of_fluxs_lines(caplog):
    log = logging.getLogger("helmrunner.test")
    log.warning("cannot list %s: %s", "things", OSError("https://me:secret@127.0.0.1 is away"))
    about = {"kind": "GitRepository", "namespace": "apps", "name": "web", "reason": "Failed"}
    log.error("100%: %s", extra={"fields": about})
    warning, event = (json.loads(logs.JsonFormatter().format(each)) for each in caplog.records)
    assert (warning["level"], warning["msg"]) == ("info", "warning: cannot list things")
    assert warning["error"] == "https://***@127.0.0.1 is away"
    assert "cannot list things: https://***@" in logs.ConsoleFormatter().format(caplog.records[0])
    assert (event["level"], event["msg"], event["error"]) == ("error", "100%: %s", "Failed")
    assert event["GitRepository"] == {"name": "web", "namespace": "apps"}
    assert (event["controller"], event["controllerGroup"]) == ("gitrepository", SOURCE_GROUP)


def test_libraries_stay_quiet_and_credentials_are_masked_even_at_trace():
    script = """
import logging
from helmrunner.controller import logs
logs.configure(level="trace", encoding="json")
logging.getLogger("helmrunner.x").debug("ours")
logging.getLogger("kopf.x").info("a body")
logging.getLogger("pyhelm3.command").warning("helm --kube-token secret")
logging.getLogger("aiohttp").error("https://me:secret@127.0.0.1 {'Authorization': 'Bearer secret'}")
logging.getLogger("kopf.x").error("BasicAuth(login='me', password='secret', encoding='latin1')")
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert [json.loads(line)["msg"] for line in output.splitlines()] == [
        "ours",
        "https://***@127.0.0.1 {'Authorization': 'Bearer ***'}",
        "BasicAuth(***, encoding='latin1')",
    ]
