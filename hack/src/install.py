"""Installs the checkout in the running virtual environment. Started by hack/setup.

uv does that in a tenth of pip's time. It does not read pip's settings, so they are translated.
pip does the work if one has no translation, or if uv fails.
"""

import ast
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

_PINS = ("--constraint", "constraints.txt")
_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "timeout": "UV_HTTP_TIMEOUT",
    "default-timeout": "UV_HTTP_TIMEOUT",
}
_IGNORED = {
    *("break-system-packages", "cache-dir", "config-file", "disable-pip-version-check"),
    *("no-cache-dir", "no-color", "no-input", "progress-bar", "retries", "root-user-action"),
}
"""The settings that change neither what is installed nor where it comes from."""


class Untranslatable(Exception):
    pass


def uv_variables(listed: str) -> dict[str, str]:
    """The variables that make uv follow the output of `pip config list`."""
    # Like pip, take the best version of any index, and trust the system's authorities.
    variables = {"UV_INDEX_STRATEGY": "unsafe-best-match", "UV_SYSTEM_CERTS": "true"}
    for section in ("global", "install", ":env:"):  # As in pip, a later one wins.
        for name, quoted in re.findall(rf"(?m)^{section}\.([\w-]+)=(.*)$", listed):
            value = ast.literal_eval(quoted).strip()
            if name in _IGNORED or not value:
                continue
            if name not in _VARIABLES:
                raise Untranslatable(f"pip has the setting {name}")
            separator = "," if name == "find-links" else " "
            variables[_VARIABLES[name]] = separator.join(value.split())
    return variables


def main(requirement: str) -> None:
    wanted = [*_PINS, "--editable", requirement]
    pip = _any_pip()
    try:
        variables = uv_variables(_output([*pip, "config", "list"]))
        _run_uv(pip, wanted, variables)
    except (Untranslatable, OSError, subprocess.CalledProcessError) as error:
        _say(f"Using pip, since {error if isinstance(error, Untranslatable) else 'uv failed'}")
        subprocess.run([*_own_pip(), "install", *wanted], stdout=sys.stderr, check=True)
    if requirement != ".":
        _own_pip()
        # With PYTHONDONTWRITEBYTECODE, each start would otherwise compile what it imports.
        _say("Compiling them")
        folders = [Path(sys.prefix, "lib"), "helmrunner"]
        subprocess.run([sys.executable, "-W", "ignore", "-m", "compileall", "-qq", "-j0", *folders])


def _run_uv(pip: Sequence[str], wanted: Sequence[str], variables: Mapping[str, str]) -> None:
    folder = Path(sys.prefix, "uv")
    try:
        _say("Fetching the installer, uv")
        fetch = ["install", "--quiet", "--no-compile", "--only-binary=:all:", f"--target={folder}"]
        quiet = {"PIP_ROOT_USER_ACTION": "ignore", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        subprocess.run([*pip, *fetch, *_PINS, "uv"], env=os.environ | quiet, check=True)
        command = [folder / "bin/uv", "pip", "install", "--no-config", "--python", sys.executable]
        with subprocess.Popen(
            [*command, *wanted], env=os.environ | variables, stderr=subprocess.PIPE, text=True
        ) as uv:
            for line in uv.stderr or ():
                if not line.startswith(" + "):  # It ends with a list of all packages.
                    _say(f"  {line.strip()}")
        if uv.returncode:
            raise subprocess.CalledProcessError(uv.returncode, "uv")
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _any_pip() -> list[str]:
    """Borrows the interpreter's if it can, since installing one takes seconds."""
    base = [os.path.realpath(sys.executable), "-m", "pip"]
    return base if not _has_pip(sys.executable) and _has_pip(base[0]) else _own_pip()


def _own_pip() -> list[str]:
    """Debian and Ubuntu ship Python without ensurepip, but may have a pip to borrow."""
    python, base = sys.executable, os.path.realpath(sys.executable)
    wheels = Path("/usr/share/python-wheels").glob("pip-*.whl")
    ways = [
        [python, "-m", "ensurepip", "--default-pip"],
        [base, "-m", "pip", "--python", python, "install", "pip"],
        *([python, f"{wheel}/pip", "install", str(wheel)] for wheel in wheels),
    ]
    if not _has_pip(python):
        _say("Installing pip")
        if not any(subprocess.run(way, capture_output=True).returncode == 0 for way in ways):
            advice = "on Debian or Ubuntu, install python3-venv"
            _say(f"hack/setup: {base} has neither ensurepip nor pip; {advice}")
            sys.exit(2)
    return [python, "-m", "pip"]


def _has_pip(python: str) -> bool:
    return subprocess.run([python, "-c", "import pip"], capture_output=True).returncode == 0


def _output(command: Sequence[str]) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except subprocess.CalledProcessError:
        sys.exit("hack/setup: pip cannot install the packages, for the cause above")
    except KeyboardInterrupt:
        sys.exit(130)
