"""The options that commands share with kubectl and flux."""

from pathlib import Path
from typing import Annotated, Literal

import typer

Kubeconfig = Annotated[
    Path | None, typer.Option("--kubeconfig", help="The kubeconfig file to use.")
]
Context = Annotated[str | None, typer.Option("--context", help="The kubeconfig context to use.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="The namespace to look in.")
]
AllNamespaces = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")
]
Format = Literal["json", "yaml"]
Output = Annotated[
    Format | None, typer.Option("--output", "-o", help="Print data instead of text.")
]


def print_data(data: object, form: Format) -> None:
    """What `-o` asks for."""
    import json

    import yaml

    text = json.dumps(data, indent=2, ensure_ascii=False)
    if form == "yaml":
        text = yaml.safe_dump(json.loads(text), sort_keys=False, allow_unicode=True).rstrip("\n")
    print(text)
