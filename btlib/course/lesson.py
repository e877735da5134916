"""A notebook's one helper: its settings, its data, and the saving of its figures and tables."""

import html
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure
from sklearn.base import clone

from btlib.course import parameters, provenance, records
from btlib.course.messy import FAULTS, write_messy_folder
from btlib.course.naming import run_name
from btlib.course.profiles import COMMITTED, REPRODUCTION, ROOT, settings_for
from btlib.course.tables import as_html, as_text, flatten, read_csv, write_csv
from btlib.data import Dataset, for_task, load
from btlib.data.tasks import TaskUnavailable
from btlib.evaluation import Result
from btlib.plots import literal, use_style
from btlib.storage import atomic

FIGSHARE_CLASSES = ["glioma", "meningioma", "pituitary"]
REAL_DATA = {"figshare": "figshare", "detect": "lgg", "type": "sartaj", "grade": "lgg"}
FOLDS = 5
CREDIT = "Slices: Jun Cheng, doi 10.6084/m9.figshare.1512427, CC BY 4.0."
COMPARED = ["cnn12", "BTC-fCNN", "Shirzad on"]  # what notebooks 02, 04 and 05 record


class Lesson:
    """Files go where the runner says. A notebook run alone writes to runs/, never over committed results."""

    def __init__(self, number: str, profile: str, path: str | os.PathLike[str] | None = None) -> None:
        """A notebook that takes a `path`, even an empty one, brings data of its own."""
        run: dict[str, Any] = {}
        self._cells_run: list[str] = []
        if shell := get_ipython():
            self._cells_run = shell.user_ns["In"]
            parameters.check_injected(self._cells_run)
            run = shell.user_ns.get(parameters.FROM_THE_RUNNER, {})
        short = run.get("short", False)
        self.number, self.profile, self.settings = number, profile, settings_for(profile, short)
        self.stamp = f"Profile: {profile}{' (short)' if short else ''}."
        self.own_data = run.get("data") or path
        if self.own_data:  # they may have no official folds
            self.settings.guided_official = []
        self.outputs = Path(run.get("outputs") or ROOT / "runs" / run_name(profile, self.own_data))
        self.folder = Path(run.get("figures") or self.outputs / "figures")
        self._published = run.get("published")
        self._told: set[str] = set()
        self.on_phantoms = path is None and not (self.settings.real_data or self.own_data)
        self._records: dict[str, dict[tuple[str, str], pd.DataFrame]] = {"results": {}, "groups": {}}
        use_style()
        plt.close(plt.figure())  # a notebook can show a drawing only once pyplot has started
        # Other libraries' download bars would fill a saved notebook with updates, and ask for widgets.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        os.environ.setdefault("TQDM_MININTERVAL", "30")
        warnings.filterwarnings("ignore", "IProgress not found")
        print(self.stamp)
        if self.on_phantoms:
            print("The scans here are phantoms: drawings made to show the lessons, and no evidence for them.")
            print("Each table of results is followed by the same table from real scans.")

    def load(self, size: int, task: str = "figshare") -> Dataset:
        """The data for Figshare's three classes or for one of Irmak's tasks: real, phantom, or given to the runner."""
        if task not in REAL_DATA:
            raise ValueError(f"No task is called {task!r}. The tasks are: {', '.join(REAL_DATA)}.")
        data = load(self.own_data or ("phantom" if self.on_phantoms else REAL_DATA[task]), size)
        if task != "figshare":
            data = for_task(data, task)
        elif self.on_phantoms:
            data = data[np.isin(data.labels, FIGSHARE_CLASSES)]
        if self.on_phantoms:
            return data[:: self.settings.phantom_step.get(self.number, 1)]
        return self._testable(data) if self.own_data else data

    def own_or_example(self) -> tuple[str | os.PathLike[str], Path | None]:
        """The user's data, or else a messy example with some new files to predict."""
        if self.own_data:
            return self.own_data, None
        print("The example is made of phantoms, with these faults:", *FAULTS, sep="\n- ")
        return write_messy_folder(self.outputs / "example")

    def _testable(self, data: Dataset) -> Dataset:
        """A user's data without the classes that are too rare to split. Its name, on every figure, says so."""
        groups = data.counts()["groups"]
        rare = groups[groups < FOLDS]
        cause = f"{FOLDS} folds need {FOLDS} patients or groups in each class, but " + ", ".join(
            f"{name!r} has {count}" for name, count in rare.items()
        )
        if len(groups) - len(rare) < 2:
            problem = cause if len(rare) else f"there is only the class {data.classes[0]!r}"
            raise TaskUnavailable(f"Cannot test on {data.name}: {problem}. Notebook 08 can do with fewer folds.")
        if len(rare):
            self._tell(f"Left out: {cause}.")
            data = replace(data[~np.isin(data.labels, rare.index)], name=f"{data.name} without {', '.join(rare.index)}")
        if not data.knows_patients:
            self._tell(
                "These data lack patient IDs. Where the text says 'by patient', only copies and folders are kept "
                "together, so those scores may leak too."
            )
        return data

    def _tell(self, note: str) -> None:
        if note not in self._told:
            self._told.add(note)
            print(note)

    def stamped(self, figure: Figure, *data: Dataset | records.Records) -> Figure:
        """The figure, with a badge above it that says whether its data are real, and their name below it."""
        origin = self._origin(data)
        for legend in figure.legends:  # or it would move up onto the badge when the picture grows to hold that
            figure.draw_without_rendering()
            figure.set_layout_engine("none")
            legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
        if badge := self._badge(origin):
            box = {"facecolor": badge[1], "edgecolor": "none"}
            above_titles = 1 + 0.2 / figure.get_figheight()
            figure.text(0.005, above_titles, badge[0], va="bottom", fontsize=11, color="white", weight="bold", bbox=box)
        credit = f"\n{CREDIT}" if "figshare" in origin and _shows_pictures(figure) else ""
        figure.text(1, 0, literal(origin) + credit, ha="right", va="top", fontsize=10, color="0.35")
        return figure

    def _badge(self, origin: str) -> tuple[str, str] | None:
        """Its words and its colour."""
        if "Data: " not in origin:
            return None
        if self.own_data and not origin.startswith("Committed"):
            return "YOUR DATA", "#555555"
        return ("PHANTOMS: NO EVIDENCE", "#B34700") if "phantom" in origin else ("REAL SCANS", "#00664D")

    def figure(self, name: str, figure: Figure, *data: Dataset | records.Records) -> None:
        """Stamp, save and show a figure. One that holds a picture is named *.scan.png, which git ignores."""
        self.stamped(figure, *data)
        suffix = ".scan.png" if _shows_pictures(figure) else ".png"
        with atomic(self.folder / f"{self.number}_{name}{suffix}") as draft:
            figure.savefig(draft, bbox_inches="tight", metadata={"Software": None})
        display(figure)
        plt.close(figure)

    def table(
        self,
        name: str,
        table: pd.DataFrame,
        *data: Dataset | records.Records,
        show: bool = True,
        committed: bool = False,
    ) -> None:
        """Save and show a table. On the phantoms of `demo`, or if asked, show the committed one after it."""
        stamped = flatten(table).assign(source=self._origin(data))
        self._write(name, stamped)
        if show:
            self._show(stamped)
        if committed or (show and data and self.on_phantoms and "Committed" not in self._origin(data)):
            self._show_committed(name)

    def _show_committed(self, name: str) -> None:
        """Show the table that comes with the course, unless this run is of the same kind, or has other data."""
        if self.settings.real_data or self.own_data:
            return
        if (file := COMMITTED / f"{self.number}_{name}.csv").is_file():
            self._show(read_csv(file).drop(columns=provenance.COLUMNS, errors="ignore"), "Committed run. ")
        else:
            print(f"No committed result to compare with: figures/class/{file.name} is missing.")

    def _show(self, table: pd.DataFrame, note: str = "") -> None:
        caption, body = note + "".join(table["source"][:1]), table.drop(columns="source")
        mark = ""
        if badge := self._badge(caption):
            mark = f'<b style="background-color: {badge[1]}; color: white; padding: 2px 6px">{badge[0]}</b> '
        page = f'<p>{mark}<small>{html.escape(caption)}</small></p><div style="overflow-x: auto">{as_html(body)}</div>'
        display({"text/html": page, "text/plain": f"{caption}\n{as_text(body)}"}, raw=True)

    def skip(self, name: str, cause: str) -> None:
        """Stand in for a table that these data cannot give."""
        print(cause)
        self.table(name, pd.DataFrame({"not run": [cause]}), show=False)

    def scaled_down(self, name: str, net: Any, task: str = "figshare") -> tuple[Any, Dataset, list[str]]:
        """What this profile can afford for a published network: its settings, its data, and which protocols run."""
        size, changes, protocols = getattr(self.settings, name)
        if not protocols:
            raise TaskUnavailable(f"The profile {self.profile} has no time to train it.")
        data = self.load(size, task)
        print(f"{name}, {f'changed to {changes}' if changes else 'as defined'}, on {data}")
        return clone(net).set_params(**changes), data, protocols

    @contextmanager
    def attempt(self, method: str) -> Iterator[None]:
        """Go on if the method's data or weights cannot be had, and report it as not run."""
        try:
            yield
        except (OSError, TaskUnavailable) as cause:
            self.not_run(method, cause)

    def record(
        self, method: str, results: Mapping[str, Result], data: Dataset, task: str = "figshare", **facts: Any
    ) -> None:
        """Keep a method's scores, by protocol, for the comparison. The last protocol is the fair one."""
        fair = list(results.values())[-1]
        for name, each in results.items():
            if (name not in records.LEAKY or name == list(results)[-1]) and (
                each.leak_found or each.split == "by slice"
            ):
                raise ValueError(
                    f"{name!r} would be compared as a fair test, but it leaks: {each}. "
                    f"End with a fair result, and call the others {' or '.join(map(repr, records.LEAKY))}."
                )
        if np.isnan(fair.leak):
            honest = "past unknown" if data.knows_patients else "patients unknown"
            results = {name.replace("by patient", honest): each for name, each in results.items()}
        if self.own_data:  # the papers claim nothing about them
            facts.pop("claimed", None)
        facts = {"task": task, **records.cost_of(method, fair, data), **facts}
        self._keep("results", (task, method), records.score_rows(method, results, data, **facts), data)
        if task == "figshare":
            self._keep("groups", (task, method), records.group_rows(method, fair, data), data)

    def not_run(self, method: str, cause: object) -> None:
        """Say that a method could not run, and keep the cause for the comparison."""
        print(f"{method}: not run. {cause}")
        self._keep("results", ("", method), pd.DataFrame([{"method": method, "protocol": f"not run. {cause}"}]))

    def recorded(self) -> tuple[records.Records | None, records.Records | None]:
        """This profile's records, and the committed ones unless those are the same files."""
        published = self._published
        if not (published or self.own_data or self.profile == "class"):  # alone, after a whole run of the same profile
            published = str(ROOT / "figures" / self.profile)
        folders = [Path(published), self.folder] if published else [self.folder]
        if COMMITTED in folders:
            return records.Records.read("Real scans", *folders), None
        yours = records.Records.read("Your run", *folders)
        return yours, records.Records.read("Committed run on real scans", COMMITTED)

    def comparison(self) -> records.Records:
        """This profile's records once they hold every paper's method, or else the committed ones."""
        yours, committed = self.recorded()
        methods = yours.results["method"] if yours else pd.Series(dtype=str)
        is_complete = self.own_data or all(methods.str.startswith(name).any() for name in COMPARED)
        if not (chosen := yours if is_complete else committed or yours):
            raise FileNotFoundError("No method has been recorded yet. Run the cells above first.")
        print(chosen.origin)
        return chosen

    def reproduction(self) -> records.Records | None:
        """The committed records from the papers' own sizes and epochs."""
        return records.Records.read("Committed run on real scans", REPRODUCTION)

    def _keep(self, kind: str, key: tuple[str, str], table: pd.DataFrame, *data: Dataset) -> None:
        self._records[kind][key] = table.assign(source=self._origin(data))
        self._write(kind, pd.concat(self._records[kind].values()))

    def _write(self, name: str, table: pd.DataFrame) -> None:
        words = set(re.findall(r"\w+", " ".join(self._cells_run)))
        used = {setting: value for setting, value in vars(self.settings).items() if setting in words}
        write_csv(provenance.with_provenance(table, used), self.folder / f"{self.number}_{name}.csv")

    def _origin(self, data: tuple[Any, ...]) -> str:
        if data and isinstance(data[0], records.Records):
            return data[0].origin
        used = ", ".join(dict.fromkeys(f"{each.name} at {each.resolution}" for each in data))
        caution = ", patients unknown" if self.own_data and not all(each.knows_patients for each in data) else ""
        return f"Data: {used}{caution}. {self.stamp}" if used else self.stamp


def _shows_pictures(figure: Figure) -> bool:
    return any(ax.images for ax in figure.axes)
