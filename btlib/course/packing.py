"""`btlib pack`: prepare the data, run the course on that very copy, and put both in one zip."""

import csv
import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from btlib.course.profiles import ROOT, settings_for
from btlib.course.runner import run
from btlib.data import Dataset, load
from btlib.readers import named_source
from btlib.storage import atomic, cache_folder, digest, places
from btlib.store import pack
from btlib.store.code import btlib_version
from btlib.store.entries import all_entries

SIZES = {"figshare": 256, "lgg": 160}  # the largest that `class` uses; Sartaj's files are small enough as they are
WORK = ("folds", "models", "features", "trials", "costs")
CREDITS = {
    "figshare": "Jun Cheng, brain tumor dataset, doi 10.6084/m9.figshare.1512427. CC BY 4.0, "
    "https://creativecommons.org/licenses/by/4.0/. Changed: resized, and scaled to 8 bits.",
    "lgg": "Buda, Saha and Mazurowski 2019, from TCGA-LGG. CC BY-NC-SA 4.0 as others quote it, "
    "https://creativecommons.org/licenses/by-nc-sa/4.0/. Changed: only the FLAIR channel is kept, at reduced quality.",
    "sartaj": "Sartaj Bhuvaji and co-authors, Brain Tumor Classification (MRI). MIT as others quote it.",
    "weights": "Features and tumour-guided weights derive from timm's and torchvision's ImageNet networks, "
    "which keep their own licences.",
}

Files = Iterator[tuple[str, bytes]]


def write_pack(file: Path, profile: str = "class", only: Sequence[str] = (), course: Path = ROOT) -> None:
    names = ("figshare", "lgg", "sartaj") if settings_for(profile).real_data else ()
    if file.exists():
        try:
            pack.Pack(file)
        except (OSError, ValueError) as error:
            raise FileExistsError(
                f"{file} exists, and is no pack that may be replaced. Choose another name."
            ) from error
    # A cache of its own holds what the course needs and nothing private. It is kept, so that packing can resume.
    cache = cache_folder() / "packing" / digest(btlib_version(), profile, sorted(only))[:12]
    with atomic(file.resolve()) as draft:
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            facts = {"format": pack.FORMAT_VERSION, "code": btlib_version(), "profile": profile}
            archive.writestr(pack.INDEX, json.dumps(facts))
            archive.writestr("CREDITS.txt", "\n\n".join(f"{name}: {text}" for name, text in CREDITS.items()))
            for name in names:
                try:
                    files = list(_prepared(name))
                except OSError as cause:
                    if name == "figshare":
                        raise
                    print(f"{name} is left out: {cause}")
                    continue
                for path, content in files:
                    archive.writestr(f"data/{name}/{path}", content)
                print(f"{name}: {sum(len(content) for _, content in files) / 1e6:.0f} MB", flush=True)
        run(profile, only, course=course, environment={"BTLIB_PACK": str(draft), "BTLIB_CACHE": str(cache)})
        with zipfile.ZipFile(draft, "a", zipfile.ZIP_DEFLATED) as archive:
            for kind in WORK:
                written = set()  # an entry is there twice if a library was upgraded before packing resumed
                for key, value in all_entries(cache, kind):
                    if key not in written and (encoded := pack.encode(value)):
                        archive.writestr(pack.entry_name(kind, key), encoded)
                        written.add(key)
    print(f"The pack: {file} ({file.stat().st_size / 1e6:.0f} MB)")


def _prepared(name: str) -> Files:
    """A copy that was prepared before goes in unchanged, so that the folds already fitted to it still hold."""
    files = named_source(name).files
    if name == "sartaj" or files[0].name == "manifest.csv":
        folder = next(each for each in places(name) if each in files[0].parents)
        if not any(".." in file.parts or folder not in file.parents for file in files):
            return ((file.relative_to(folder).as_posix(), file.read_bytes()) for file in dict.fromkeys(files))
    return _as_pictures(load(name, SIZES.get(name, 256)))


def _as_pictures(data: Dataset) -> Files:
    facts = {"label": data.labels, "patient": data.patients, "fold": data.folds, "grade": data.grades}
    columns = {name: values for name, values in facts.items() if values is not None}
    writer = csv.writer(manifest := io.StringIO())
    writer.writerow(["image", "mask", *columns])
    for row, image in enumerate(data.images):
        picture, mask = f"images/{row + 1:04}.png", ""
        yield picture, _png(image)
        if data.masks is not None and data.masks[row].any():
            yield (mask := f"masks/{row + 1:04}.png"), _png(data.masks[row])
        writer.writerow([picture, mask, *(values[row] for values in columns.values())])
    yield "manifest.csv", manifest.getvalue().encode()


def _png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return content.getvalue()
