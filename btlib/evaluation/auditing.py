"""What a reviewer would ask of a data set, before any model is trained on it."""

import os
from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from btlib.data import Dataset
from btlib.data.fingerprints import CERTAIN_COPY
from btlib.data.groups import copies_among, leaders, near_duplicates_among
from btlib.data.sources import load_quietly
from btlib.storage import digest

TELLING = 0.1  # a shortcut this far above guessing is worth a warning


@dataclass(repr=False, eq=False)
class Audit:
    """What `audit` found. docs/own-data.md describes each table.

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> int(btlib.audit(data).counts["slices"].sum()) == len(data)
    True
    """

    description: str
    counts: pd.DataFrame  # by class
    patients: pd.DataFrame  # slices of each group in each class
    slices: pd.DataFrame  # a row for each slice: what it copies or resembles, and what is wrong with it
    shortcuts: pd.DataFrame
    knows_patients: bool
    files: pd.DataFrame  # a row for each that was passed over, or is doubtful

    @property
    def duplicates(self) -> pd.DataFrame:
        """Slices that repeat an earlier one, pixel for pixel or nearly."""
        return self.slices.loc[self.slices["duplicate"] != "", ["name", "label", "duplicate", "of"]]

    @property
    def across_split(self) -> pd.DataFrame:
        """Test and validation slices of a supplied split that the training part has seen in some form."""
        return self.slices.loc[self.slices["in training"] != "", ["name", "label", "part", "in training"]]

    @property
    def conflicts(self) -> pd.DataFrame:
        """Copies of one picture under different labels."""
        rows = self.slices[self.slices["conflict"]].sort_values("picture", kind="stable")
        return rows[["picture", "name", "label"]]

    @property
    def blank(self) -> pd.DataFrame:
        return self.slices.loc[self.slices["blank"], ["name", "label"]]

    @property
    def has_split(self) -> bool:
        return self.slices["part"].nunique() > 1

    @property
    def verdict(self) -> str:
        if len(self.across_split):
            return f"The given split leaks: {len(self.across_split):,} of its test slices were seen in training."
        if not self.has_split:
            return "No split came with these data, so there is no leak to find. Split them by their groups."
        if not self.knows_patients:
            return "No leak was found. But some patients are unknown, so the leak is unknown too."
        return "The given split has no leak."

    def findings(self) -> pd.DataFrame:
        """One row for each question, with its answer and, where there is something to do, advice."""
        kinds, seen = self.slices["duplicate"].value_counts(), self.slices["in training"].value_counts()
        counted = {
            "exact duplicates": (kinds.get("exact", 0), "kept in one fold; each still counts as a slice"),
            "near duplicates": (kinds.get("near", 0), "neighbouring slices, or copies saved again"),
            "slices with conflicting labels": (len(self.conflicts), "correct or remove them"),
            "blank slices": (len(self.blank), "remove them"),
            "files passed over": (self.files["passed over"].sum(), "check that none of them is a scan"),
            "doubtful files": (self.files["doubtful"].sum(), "look at each one's reason"),
        }
        if self.has_split:
            counted |= {
                f"test slices with {what} in training": (seen.get(what, 0), "do not use the supplied split")
                for what in ("an exact copy", "a near copy", "only their group")
            }
        unknown = "list them in a manifest, or every score may be too high"
        rows = [("patient IDs", "given", "") if self.knows_patients else ("patient IDs", "missing", unknown)]
        rows.append(("most slices in one group", f"{self.patients.sum(axis=1).max():,}", ""))
        rows += [(check, f"{count:,}", advice if count else "") for check, (count, advice) in counted.items()]
        for clue, (score, chance) in self.shortcuts.dropna().iterrows():
            advice = "the classes differ in their source, and a model may learn that" * (score > chance + TELLING)
            rows.append((f"balanced accuracy from {clue} alone", f"{score:.0%} (guessing: {chance:.0%})", advice))
        return pd.DataFrame(rows, columns=["check", "found", "advice"]).set_index("check")

    def __repr__(self) -> str:
        lines = [f"{check}: {found}{advice and ' - '}{advice}" for check, found, advice in self.findings().itertuples()]
        conflicts = self.conflicts.groupby("picture")["name"].agg(" = ".join).tolist()
        named = [f"conflict: {names}" for names in conflicts[:5]] + ["(more in .conflicts)"] * (len(conflicts) > 5)
        doubts = self.files.loc[self.files["doubtful"], "reason"].value_counts()
        named += [f"doubt about {count:,} of the files: {reason}" for reason, count in doubts.items()]
        return "\n".join([self.description, self.counts.to_string(), *lines, *named, self.verdict])


def audit(source: Dataset | str | os.PathLike[str]) -> Audit:
    """Counts, duplicates, conflicting labels, blank slices and shortcuts, for a data set or whatever `load` takes.

    Parameters
    ----------
    source : Dataset, str or Path

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> len(audit(data).slices) == len(data)
    True
    """
    data = source if isinstance(source, Dataset) else load_quietly(source, 32)  # no finding depends on the size
    if data.origins is None:
        origins = pd.DataFrame({"pixels": [digest(image.tobytes()) for image in data.images], "part": ""})
    else:
        origins = pd.DataFrame(data.origins)
    names, blank = np.array(data.names()), np.ptp(data.images, axis=(1, 2)) == 0
    _, first, picture = np.unique(origins["pixels"].to_numpy(str), return_index=True, return_inverse=True)
    rows, exact = np.arange(len(data)), first[picture]
    prints = data.fingerprints()
    alike = exact[np.hstack([copies_among(prints), near_duplicates_among(prints)])]
    copy = leaders(exact[copies_among(prints, CERTAIN_COPY)], len(data))[exact]
    near = rows.copy()
    np.minimum.at(near, alike.max(axis=0), alike.min(axis=0))  # the earliest that it resembles
    original = np.where(blank, rows, np.where(exact < rows, exact, near))

    parts = origins["part"].str.lower().str.replace("training", "train")
    splits = [((parts == "train").to_numpy(), (~parts.isin(["train", ""])).to_numpy())]
    if data.folds is not None and parts.nunique() < 2:
        parts, splits = (
            "fold " + pd.Series(data.folds).astype(str),
            [(data.folds != n, data.folds == n) for n in set(data.folds)],
        )
    seen = np.full(len(data), "", object)
    for trains, tests in splits:
        copied = np.isin(exact, exact[trains])
        resembles = np.isin(exact, np.concatenate([one[copied[other]] for one, other in (alike, alike[::-1])]))
        ways = [blank, copied, resembles, pd.Series(data.groups).isin(data.groups[trains])]
        seen[tests] = np.select(ways, ["", "an exact copy", "a near copy", "only their group"], "")[tests]
    slices = {
        "name": names,
        "label": data.labels,
        "group": data.groups,
        "part": parts,
        "blank": blank,
        "duplicate": np.select([original == rows, exact < rows], ["", "exact"], "near"),
        "of": np.where(original == rows, "", names[original]),
        "picture": copy,
        "conflict": (pd.Series(data.labels).groupby(copy).transform("nunique") > 1) & ~blank,
        "in training": seen,
    }
    members = pd.DataFrame({"group": data.groups, "class": data.labels})
    files = pd.DataFrame(map(astuple, data.notes), columns=["file", "reason", "passed over", "doubtful"])
    return Audit(
        description=repr(data) if data is source else repr(data).replace(f" of {data.resolution}", ""),
        counts=data.counts(),
        patients=members.value_counts().unstack(fill_value=0).sort_index(),
        slices=pd.DataFrame(slices),
        shortcuts=_shortcuts(data, origins),
        knows_patients=data.knows_patients,
        files=files.astype({"passed over": bool, "doubtful": bool}),
    )


def _shortcuts(data: Dataset, origins: pd.DataFrame) -> pd.DataFrame:
    """How well a small decision tree tells the classes apart without one pixel, for groups it has not seen."""
    table = pd.DataFrame(
        {"balanced accuracy": np.nan, "guessing": 1 / len(data.classes)}, ["image size", "file format"]
    )
    n_folds = min(5, len(set(data.groups)))
    if data.origins is not None and n_folds > 1 and len(data.classes) > 1:
        clues = [origins[["height", "width"]], pd.get_dummies(origins["format"])]
        tree = DecisionTreeClassifier(max_depth=6, class_weight="balanced", random_state=0)
        for name, clue in zip(table.index, clues, strict=True):
            if len(clue.drop_duplicates()) == 1:  # a tree would toss coins
                guesses = np.full(len(data), data.classes[0])
            else:
                guesses = cross_val_predict(
                    tree, clue.to_numpy(), data.labels, groups=data.groups, cv=GroupKFold(n_folds)
                )
            table.loc[name, "balanced accuracy"] = recall_score(data.labels, guesses, average="macro")
    return table
