"""Boolean flags in Go's syntax, so that helm-controller's arguments work unchanged."""

from typing import Any

import typer
import typer.core

BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}


class GoFlagsCommand(typer.core.TyperCommand):
    """Also accepts each `--flag/--no-flag` pair as `--flag=true` and `--flag=false`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        negations = {p.opts[0]: p.secondary_opts[0] for p in self.params if p.secondary_opts}

        def rewritten(argument: str) -> str:
            flag, equals, value = argument.partition("=")
            if not equals or flag not in negations:
                return argument
            if value not in BOOLEANS:
                raise typer.BadParameter(f"{value!r} is not true or false", ctx, param_hint=flag)
            return flag if BOOLEANS[value] else negations[flag]

        return super().parse_args(ctx, [rewritten(argument) for argument in args])
