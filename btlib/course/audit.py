"""`btlib audit`: whether a collection is safe to use."""

from pathlib import Path

import pandas as pd

from btlib.course.tables import check_replaceable, write_csv
from btlib.evaluation import Audit, audit
from btlib.storage import atomic

COLUMNS = ["topic", "name", "finding"]
PAGE_START = '<!doctype html><html lang="en"><meta charset="utf-8"><title>btlib audit</title>'
STYLE = "<style>body { font-family: system-ui } td, th, caption { text-align: left; padding-right: 2em }</style>"
PRINTED = 10  # of the slices that cross a split; the files have them all


def run_audit(source: str, csv: Path | None = None, page: Path | None = None) -> bool:
    """Print the audit, write it where asked, and say whether it found a leak."""
    check_replaceable(csv, ",".join(COLUMNS), "an audit")
    check_replaceable(page, PAGE_START, "an audit")
    found = audit(source)
    table = _as_one_table(found)
    *summary, verdict = repr(found).splitlines()
    crossing, files = (
        table[table["topic"] == "across the split"],
        table[table["topic"].isin(["passed over", "doubtful"])],
    )
    lines = [": ".join(row) for row in pd.concat([crossing.head(PRINTED), files]).itertuples(index=False)]
    print(*summary, *lines, verdict, sep="\n")
    if csv:
        write_csv(table, csv, "utf-8-sig")  # so that Excel reads any name rightly
    if page:
        sections = [
            f"<h2>{str(topic).capitalize()}</h2>"
            + rows.drop(columns="topic").to_html(index=False, border=0, escape=True)
            for topic, rows in table.groupby("topic", sort=False)
        ]
        with atomic(page) as draft:
            draft.write_text("\n".join([PAGE_START, STYLE, *sections]), encoding="utf-8")
    return len(found.across_split) > 0


def _as_one_table(found: Audit) -> pd.DataFrame:
    rows = [("summary", "data", found.description), ("summary", "verdict", found.verdict)]
    for name, counts in found.counts.iterrows():
        rows.append(("classes", name, ", ".join(f"{count:,} {what}" for what, count in counts.items())))
    for check, answer, advice in found.findings().itertuples():
        rows.append(("checks", check, f"{answer} ({advice})" if advice else answer))
    for name, _, part, seen in found.across_split.itertuples(index=False):
        rows.append(("across the split", name, f"is in {part}, with {seen} in training"))
    for picture, name, label in found.conflicts.itertuples(index=False):
        rows.append(("conflicts", name, f"picture {picture} is labelled {label} here"))
    rows += [
        ("copies", name, f"{kind} duplicate of {of}") for name, _, kind, of in found.duplicates.itertuples(index=False)
    ]
    for file, reason, is_passed_over, _ in found.files.itertuples(index=False):
        rows.append(("passed over" if is_passed_over else "doubtful", file, reason))
    return pd.DataFrame(rows, columns=COLUMNS)
