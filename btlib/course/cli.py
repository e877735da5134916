"""The `btlib` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from btlib.course.profiles import PROFILES
from btlib.course.runner import NotebookFailed, run
from btlib.data.sources import NAMES, load
from btlib.models.pretrained import BACKBONES, fetch


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="btlib", description="A course on brain-tumour MRI classification.")
    commands = parser.add_subparsers(dest="command", required=True)
    runs = commands.add_parser("run", help="execute the notebooks", allow_abbrev=False)
    runs.add_argument("profile", nargs="?", default="demo", choices=PROFILES)
    runs.add_argument("--only", action="append", default=[], metavar="NN", help="a notebook's number; may be repeated")
    runs.add_argument("--data", type=Path, metavar="PATH", help="your own data, in place of the course's")
    runs.add_argument(
        "--out", type=Path, metavar="DIR", help="where runs/ and figures/ go (default: the course's folder)"
    )
    runs.add_argument(
        "-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a notebook parameter"
    )
    commands.add_parser("fetch", help="download a data set or a network's weights").add_argument(
        "name", choices=[*NAMES, *BACKBONES]
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        if options.command == "fetch":
            print(fetch(options.name) if options.name in BACKBONES else load(options.name))
        else:
            run(options.profile, options.only, options.data, options.out, dict(options.p))
    except (NotebookFailed, OSError, ValueError) as error:
        print(f"btlib: {error}", file=sys.stderr)
        return 1
    return 0
