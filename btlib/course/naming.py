"""What a run's folder is called."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from btlib.data.sources import NAMES, contents_digest
from btlib.storage import digest


def run_name(profile: str, data: str | os.PathLike[str] | None = None, changes: Sequence[str] = ()) -> str:
    """Other data or parameters get a folder of their own, and so do edited data: results must never mix."""
    plain = "-".join([profile, *changes, *([Path(data).resolve().stem] if data else [])])
    name = re.sub(r"[^\w.-]", "_", plain)
    if data and data not in NAMES:
        return f"{name[:60]}-{digest(plain, contents_digest(data))[:6]}"
    return name if name == plain else f"{name[:60]}-{digest(plain)[:6]}"
