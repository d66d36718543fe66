import contextvars
import json
import logging
import subprocess
import sys

import pydantic

from helmrunner.api.resources import Key
from helmrunner.controller import logs


def test_a_line_names_its_object_and_quotes_no_refused_input(caplog):
    def reconcile():
        logs.attach("HelmRelease", Key("apps", "web"))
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
    assert (line["controller"], line["namespace"], line["name"]) == ("HelmRelease", "apps", "web")
    assert (line["level"], line["msg"]) == ("error", "first\nsecond")
    assert "port: Input should be a valid integer" in line["stacktrace"]
    assert "hunter2" not in as_json + for_console
    assert "HelmRelease apps/web: first\n    second" in for_console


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
