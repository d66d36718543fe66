"""JSON and YAML output, for `-o`."""

import dataclasses
import json
import sys
from collections.abc import Iterable
from typing import Any, Literal

Format = Literal["json", "yaml"]


def of(value: Any) -> Any:
    """Converts dataclasses and models to plain data, with camelCase keys as in Kubernetes."""
    from pydantic.alias_generators import to_camel

    if dataclasses.is_dataclass(value):
        return {to_camel(f.name): of(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, list | tuple):
        return [of(item) for item in value]
    return value.dump() if hasattr(value, "dump") else value


def print_data(data: object, form: Format) -> None:
    import yaml

    text = json.dumps(data, indent=2, ensure_ascii=False)
    if form == "yaml":
        text = yaml.safe_dump(json.loads(text), sort_keys=False, allow_unicode=True).rstrip("\n")
    print(text)


def print_each(items: Iterable[object], form: Format) -> None:
    """Prints one line of JSON or one YAML document for each item, for `--watch`."""
    for item in items:
        if form == "json":
            print(json.dumps(of(item), ensure_ascii=False))
        else:
            print("---")
            print_data(of(item), form)
    sys.stdout.flush()
