"""Prints the median and the range of each figure. Every controller gets a fresh sandbox."""

import argparse
import asyncio
import os
import statistics
import sys
from pathlib import Path

import scenarios
from objects import KINDS
from repository.generate import SHAPES


def _path(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text).absolute()


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="hack/bench", description=__doc__)
    parser.add_argument("--chart", type=_path, help="podinfo's archive")
    parser.add_argument("--large-chart", type=_path, help="such as kube-prometheus-stack's")
    parser.add_argument("--flux", type=_path, help="a helm-controller binary to compare with")
    parser.add_argument("--flux-source", type=_path, help="the source-controller that it needs")
    parser.add_argument(
        "--against", type=Path, help="another checkout of helmrunner to compare with"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--releases", type=int, default=100, help="`scale` takes ten times as many")
    parser.add_argument("--settled", type=int, default=10_000, help="releases, for `settled`")
    parser.add_argument("--interval", default="10m", help="theirs")
    parser.add_argument("--only", nargs="+", choices=list(scenarios.ALL))
    parser.add_argument("--objects", type=int, default=1000, help="in the chart of `objects`")
    parser.add_argument("--kinds", choices=list(KINDS), default="mixed", help="for `objects`")
    parser.add_argument("--copies", type=int, default=1, help="releases at once, for `objects`")
    parser.add_argument(
        "--round-trip", type=int, default=200, help="ms of the link in `objects`; 0 for no link"
    )
    parser.add_argument("--applications", type=int, default=70, help="for `repository`")
    parser.add_argument("--shape", choices=SHAPES, default=SHAPES[0], help="for `repository`")
    parser.add_argument("--flux-local", type=_path, help="its program, for `repository`")
    parser.add_argument(
        "--upgrade",
        type=_path,
        nargs=3,
        metavar=("OLD", "NEW", "VALUES"),
        help="two archives of a chart and a values file, for `findings`",
    )
    options = parser.parse_args()
    chartless = "repository", "findings", "objects", "demo"
    if not options.chart and set(options.only or scenarios.ALL) - set(chartless):
        parser.error(f"every scenario but {', '.join(chartless)} needs --chart")
    if "demo" in (options.only or ()) and not options.against:
        parser.error("`demo` needs --against")
    if "findings" in (options.only or ()) and not options.upgrade:
        parser.error("`findings` needs --upgrade")
    if options.settled < 2:
        parser.error("--settled must be at least 2")
    if options.applications < 1:
        parser.error("--applications must be at least 1")
    if options.flux and not options.flux_source:
        beside = options.flux.with_name(options.flux.name.replace("helm-", "source-"))
        if beside == options.flux or not beside.is_file():
            parser.error("--flux needs --flux-source, or a source-controller beside it")
        options.flux_source = beside
    if options.against and not (options.against / "helmrunner" / "__main__.py").is_file():
        parser.error(f"{options.against} is not a checkout of helmrunner")
    if "large" in (options.only or ()) and not options.large_chart:
        parser.error("`large` needs --large-chart")
    return options


async def main() -> None:
    options = _options()
    print(f"{os.cpu_count()} cores, {options.rounds} round(s): median (least to most)")
    for name in options.only or scenarios.ALL:
        needs = {"large": options.large_chart, "findings": options.upgrade, "demo": options.against}
        if not needs.get(name, True):
            continue
        print(name, flush=True)
        rounds = []
        for number in range(1, options.rounds + 1):
            options.round = number
            rounds.append(await scenarios.ALL[name](options))
            seen = ", ".join(f"{rounds[-1][label]:.2f}" for label in rounds[0])
            print(f"  round {number}: {seen}", file=sys.stderr, flush=True)
        for label in rounds[0]:
            each = [figures[label] for figures in rounds]
            spread = f"({min(each):.2f} to {max(each):.2f})"
            print(f"  {label:<42}{statistics.median(each):>8.2f} {spread}", flush=True)


asyncio.run(main())
