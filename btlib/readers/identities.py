"""Every sign that two slices are one person's, apart from their pictures."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from btlib.readers.slice import Note, Slice

PLACEHOLDER = re.compile(
    r"(anon(ym(ous|i[sz]ed))?|unknown|none|null|nan|n/a|no|not|missing|removed|de-?identified|patient|name|id|xxx++|[\W_])*"
)
PERSON = re.compile(r"(?<![a-z])(patient|pat|subject|sub|case)[ _-]?\d+")
SEQUENCE = re.compile(r"[-_](t1|t2|flair|pd|dwi|adc|swi)[a-z]{0,2}$")
VISIT = re.compile(r"(?<=\d)[-_ ]?(visit|ses(sion)?|time-?point|tp|fu|follow-?up|baseline)[-_ ]?\d*d?$")
NUMBERED_VISIT = re.compile(r"(.*\d)[-_](\d{1,3})")
CHANGE = r"(aug(mented|mentation)?|flip(ped)?|mirror(ed)?|rot(ated?)?|zoomed|shifted)"
AUGMENTED = re.compile(rf"(?<![a-z]){CHANGE}(?![a-z])")
# The names that Keras, Roboflow and simple scripts give to an augmented copy. Each holds the name of the original.
COPY_OF = re.compile(rf"aug_(.+)_\d+_\d+|(.+)_[a-z]+\.rf\.\w+|(.+?)[-_ ]{CHANGE}(?![a-z]).*")


class Identities(NamedTuple):
    patients: list[str]  # "" where unknown
    names: list[str]  # what to call each slice's group, or ""
    signs: list[list[tuple[str, str]]]  # slices that share a (kind, value) are one person's
    notes: list[Note]


def plain(text: str) -> str:
    """The same for every spelling: Macs store é as two letters, and spreadsheets turn 101 into 101.0."""
    return re.sub(r"^(\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", text).strip().casefold())


def is_placeholder(name: str) -> bool:
    return bool(PLACEHOLDER.fullmatch(plain(name)))


def family(patient: str) -> str:
    """Figshare's MR040240 and MR040240B are probably two scans of one person."""
    return re.sub(r"(?<=\d)[A-Za-z]$", "", patient)


def identify(slices: Sequence[Slice], families: bool = True) -> Identities:
    signs = [item.signs | {"patient": item.patient or ""} | _signs_in_name(item) for item in slices]
    notes = _drop_placeholders(slices, signs)
    spellings: dict[str, str] = {}
    patients = [each.get("patient") or each.get("header", "") for each in signs]
    patients = [spellings.setdefault(plain(patient), patient) for patient in patients]
    names = [
        (family(patient) if families else patient) or each.get("folder") or each.get("series") or each.get("volume", "")
        for patient, each in zip(patients, signs, strict=True)
    ]
    for kind in ("patient", "header", "folder", "name"):
        holders = [each for each in signs if each.get(kind)]
        people = _without_visits(plain(each[kind]) for each in holders)
        for each in holders:
            each[kind] = family(people[plain(each[kind])]) if families else people[plain(each[kind])]

    # An augmented copy follows its original. If nothing says which that is, nobody knows whose it is.
    stems = [plain(PurePosixPath(item.file).stem) for item in slices]
    sources = [next(filter(None, found.groups())) if (found := COPY_OF.fullmatch(stem)) else "" for stem in stems]
    copied, is_augmented = set(sources), [bool(AUGMENTED.search(item.file.casefold())) for item in slices]
    with_originals = {name for name, augmented in zip(names, is_augmented, strict=True) if name and not augmented}
    for row, item in enumerate(slices):
        if sources[row] or (stems[row] and stems[row] in copied):
            signs[row]["original"] = f"{item.label}/{sources[row] or stems[row]}"
        elif is_augmented[row] and names[row] not in with_originals:
            patients[row] = ""
            notes.append(Note(item.file, "perhaps an augmented copy, so the leak is unknown", False, True))
    return Identities(patients, names, [[sign for sign in each.items() if sign[1]] for each in signs], notes)


def _signs_in_name(item: Slice) -> dict[str, str]:
    """Such as patient07_12.png, or X_t1.nii beside X_flair.nii."""
    file = PurePosixPath(plain(item.file).removesuffix(".gz"))
    person = PERSON.search(file.stem) or (file.parent.name != plain(item.label) and PERSON.search(file.parent.name))
    exam = SEQUENCE.sub("", file.stem) if SEQUENCE.search(file.stem) else ""
    return {"name": re.sub(r"[ _-]", "", person[0]) if person else exam and f"{file.parent}/{exam}"}


def _drop_placeholders(slices: Sequence[Slice], signs: list[dict[str, str]]) -> list[Note]:
    """A placeholder is a word such as "Anonymous", or a value that is the same for different people of all classes."""
    notes, classes = [], {item.label for item in slices}
    owners = {(each["patient"] or each.get("header"), each.get("folder")) for each in signs}
    for kind in ("patient", "header", "study", "series", "mask"):
        values = {each.get(kind, "") for each in signs}
        is_constant = len(values) == 1 and len(owners) > 1 and len(classes) > 1 and kind != "patient"
        dropped = {value for value in values if value and (is_constant or is_placeholder(value))}
        for item, each in zip(slices, signs, strict=True):
            if each.get(kind) in dropped:
                value = each.pop(kind)
                if kind == "patient" or (kind == "header" and not each.get("patient")):
                    notes.append(Note(item.file, f"the placeholder {value!r} as the patient ID", False, True))
    return notes


def _without_visits(names: Iterable[str]) -> dict[str, str]:
    """X-000 and X-001 are visits if such names have at least as many beginnings as endings."""
    people = {name: VISIT.sub("", name) for name in set(names)}
    numbered = [found for name in people if (found := NUMBERED_VISIT.fullmatch(name))]
    if len({found[1] for found in numbered}) >= len({found[2] for found in numbered}):
        people |= {found[0]: found[1] for found in numbered}
    return people
