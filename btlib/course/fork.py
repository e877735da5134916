"""`btlib fork`: point the Colab badges and the set-up cells at the repository that repository.txt names."""

import re
from pathlib import Path

from btlib.course.profiles import ROOT
from btlib.storage import atomic

ADDRESS_FILE = "repository.txt"
GITHUB = re.compile(r"(?:https://(?:www\.)?github\.com/|git@github\.com:)([\w.-]+/[\w.-]+?)(?:\.git)?/?", re.ASCII)
BADGE = "[![Open in Colab](https://colab.research.google.com/assets/colab-badge.svg)]"
# Both also match inside a notebook's JSON, so every other byte of the file stays as it is.
SOURCE = re.compile(r'(?<=source = )(\\?")[^"\\]*\\?"(?=  # @param)')
MARK = re.compile(rf"(?:{re.escape(BADGE)}\([^)]*\) )?<!-- colab (\w+) -->")


def fork(address: str | None = None, branch: str = "main", course: Path = ROOT) -> list[Path]:
    """Returns the files that changed. Without an address, the stored one is applied again."""
    stored = course / ADDRESS_FILE
    notebooks = sorted((course / "notebooks").glob("*.ipynb"))
    if not notebooks:
        raise FileNotFoundError(f"There are no notebooks in {course / 'notebooks'}. Run this in a clone of your fork.")
    if address is None:
        if not stored.is_file():
            raise ValueError("Give your fork's address, as in: btlib fork https://github.com/YOU/REPOSITORY")
        address, _, branch = stored.read_text(encoding="utf-8-sig").strip().rpartition("@")
    if not (found := GITHUB.fullmatch(address.strip())) or not re.fullmatch(r"[\w./-]+", branch, re.ASCII):
        raise ValueError(f"Colab needs https://github.com/YOU/REPOSITORY and a branch, not {address!r} and {branch!r}.")
    repository = f"https://github.com/{found[1]}@{branch}"
    folder = f"https://colab.research.google.com/github/{found[1]}/blob/{branch}/notebooks"
    changed = []
    for file in [stored, course / "README.md", *notebooks, *sorted((course / "notebooks" / "text").glob("*.py"))]:
        before = file.read_bytes().decode() if file.is_file() else ""
        after = SOURCE.sub(rf"\1git+{repository}\1", before)
        after = MARK.sub(rf"{BADGE}({folder}/\1.ipynb) <!-- colab \1 -->", after)
        if (after := f"{repository}\n" if file == stored else after) != before:
            with atomic(file) as draft:
                draft.write_bytes(after.encode())
            changed.append(file)
    return changed
