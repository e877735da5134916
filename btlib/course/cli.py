"""The `btlib` command."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from pathlib import Path

from btlib.course import NOTICE, NotebookFailed
from btlib.course.profiles import PROFILES


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="btlib", description="A course on brain-tumour MRI classification.")
    commands = parser.add_subparsers(dest="command", required=True)
    runs = commands.add_parser("run", help="execute the notebooks", allow_abbrev=False)
    runs.add_argument("profile", nargs="?", default="demo", choices=PROFILES)
    runs.add_argument("--only", action="append", default=[], metavar="NN", help="a notebook's number; may be repeated")
    runs.add_argument("--short", action="store_true", help="with paper: only the main results, in hours on a CPU")
    runs.add_argument("--data", type=Path, metavar="PATH", help="your own data, in place of the course's")
    runs.add_argument(
        "--out", type=Path, metavar="DIR", help="where runs/ and figures/ go (default: the course's folder)"
    )
    runs.add_argument(
        "-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a notebook parameter"
    )
    runs.add_argument("--solved", action="store_true", help="fill in the exercises' solutions")
    runs.add_argument("--check", action="store_true", help="compare with the committed tables, and keep them")
    packs = commands.add_parser("pack", help="write prepared data and finished work to one zip, for a class")
    packs.add_argument("file", type=Path, metavar="ZIP")
    packs.add_argument("--profile", default="class", choices=PROFILES[:2])
    packs.add_argument("--only", action="append", default=[], metavar="NN", help="a notebook's number; may be repeated")
    forks = commands.add_parser("fork", help="point the Colab badges and set-up cells at your repository")
    forks.add_argument("address", nargs="?", metavar="URL", help="on GitHub (default: the one in repository.txt)")
    forks.add_argument("--branch", default="main", help="a branch or tag")
    commands.add_parser("fetch", help="download a data set or a network's weights").add_argument("name")
    statuses = "The exit status is 0 if no leak is found, 1 if the given split leaks, and 2 on an error."
    audits = commands.add_parser("audit", help="check a collection for leaks and other faults", description=statuses)
    audits.add_argument("path", metavar="PATH", help="a folder, zip or manifest, or the name of a data set")
    audits.add_argument("--csv", type=Path, metavar="PATH", help="also write every finding to this table")
    audits.add_argument("--html", type=Path, metavar="PATH", help="also write every finding to this page")
    predicts = commands.add_parser("predict", help="classify scans with a saved model", description=NOTICE)
    predicts.add_argument("model", type=Path, metavar="MODEL", help="a file, or tumour_guided for the course's own")
    predicts.add_argument("files", type=Path, nargs="+", metavar="FILE", help="a scan, folder, zip or manifest")
    predicts.add_argument("--csv", type=Path, metavar="PATH", help="also write the probabilities to this file")
    predicts.add_argument("--overlays", type=Path, metavar="DIR", help="draw each slice's outline or heat map there")
    predicts.add_argument("--always-answer", action="store_true", help="name a class even for unfamiliar pictures")
    return parser


# Each command imports what it needs itself, so that none waits for JAX or Jupyter without cause.
def _fetch(name: str) -> None:
    from btlib.data.sources import NAMES, load
    from btlib.models.pretrained import BACKBONES, fetch

    if name not in [*NAMES, *BACKBONES]:
        raise ValueError(f"There is nothing to fetch called {name!r}, only: {', '.join([*NAMES, *BACKBONES])}.")
    print(fetch(name) if name in BACKBONES else load(name))


def _predict(options: argparse.Namespace) -> None:
    # Python would spend a second searching the libraries' objects for garbage, as they load and again at the end.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    from btlib.course.predict import predict

    table = predict(options.model, options.files, options.csv, options.overlays, not options.always_answer)
    print(table.to_string(index=False, float_format="{:.3f}".format, na_rep=""), NOTICE, sep="\n")


def _audit(options: argparse.Namespace) -> bool:
    from btlib.course.audit import run_audit

    return run_audit(options.path, options.csv, options.html)


def _for_the_course(options: argparse.Namespace) -> None:
    from btlib.course.fork import fork
    from btlib.course.packing import write_pack
    from btlib.course.runner import run

    if options.command == "pack":
        write_pack(options.file, options.profile, options.only)
    elif options.command == "fork":
        print(f"Changed {len(fork(options.address, options.branch))} files. Commit and push them.")
    else:
        choices = {"short": options.short, "solved": options.solved, "check": options.check}
        run(options.profile, options.only, options.data, options.out, dict(options.p), **choices)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        if options.command == "audit":
            return int(_audit(options))
        if options.command == "fetch":
            _fetch(options.name)
        elif options.command == "predict":
            _predict(options)
        else:
            _for_the_course(options)
    except (NotebookFailed, ImportError, OSError, ValueError) as error:
        print(f"btlib: {error}", file=sys.stderr)
        return 2 if options.command == "audit" else 1
    return 0
