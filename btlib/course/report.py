"""One HTML page to hand in: the audit, the scores and their limits. It shows no scan and names no file."""

import base64
import io
import os
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import jinja2
import matplotlib.pyplot as plt
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from btlib import plots
from btlib.course import NOTICE
from btlib.course.tables import as_html, flatten
from btlib.evaluation import Audit, Result
from btlib.storage import atomic

LISTED = 6  # conflicts


def write_report(
    path: str | os.PathLike[str], audit: Audit, results: Mapping[str, Result], title: str = "Report", notes: str = ""
) -> Path:
    """The last result is the model reported on, and the others are its baselines."""
    name, result = list(results.items())[-1]
    scores = pd.DataFrame({method: each.summary() for method, each in results.items()}).T.rename_axis("method")
    tables = {
        "counts": audit.counts,
        "findings": audit.findings(),
        "conflicts": audit.conflicts.groupby("picture")["label"].agg(", ".join).head(LISTED).to_frame("labels"),
        "scores": scores[["accuracy", "low", "high", "balanced accuracy", "leak", "leak found"]],
        "per_class": result.per_class[["sensitivity", "specificity", "precision"]],
    }
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        **{key: Markup(as_html(flatten(table))) for key, table in tables.items()},
        title=title,
        notes=notes,
        notice=NOTICE,
        audit=audit,
        name=name,
        result=result,
        confusion=_embedded(plots.confusions({name: result})),
        versions=", ".join(f"{package} {version(package)}" for package in ("btlib", "jax", "scikit-learn")),
    )
    with atomic(target := Path(path).expanduser()) as draft:
        draft.write_text(page, encoding="utf-8")
    return target


def _embedded(figure: Figure) -> str:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=100, bbox_inches="tight")
    plt.close(figure)
    return f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
