"""Jun Cheng's brain tumour data set (doi 10.6084/m9.figshare.1512427, CC BY 4.0), as he publishes it."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from btlib.archives import open_zip
from btlib.progress import Progress
from btlib.readers.rows import filled, refuse
from btlib.readers.scan import check_pixels
from btlib.readers.slice import Slice

ADDRESS = "https://ndownloader.figshare.com/files/"
API_ADDRESS = "https://api.figshare.com/v2/file/download/"  # the same files; the first often refuses Colab
FILES = {  # name: (number at that address, md5)
    "brainTumorDataPublic_1-766.zip": (3381290, "74b949ad33f042e6e103523091cd1428"),
    "brainTumorDataPublic_767-1532.zip": (3381296, "7e8a875500d2c8a346f270538e29890e"),
    "brainTumorDataPublic_1533-2298.zip": (3381293, "8227bf6080cb71f15a88be8d25c79ae7"),
    "brainTumorDataPublic_2299-3064.zip": (3381302, "b378a80d6174e5317d59eb28430c6652"),
    "cvind.mat": (7005344, "5ea82eb3212c9fcb84290ccf0beb486d"),
}
CLASSES = {1: "meningioma", 2: "glioma", 3: "pituitary"}
SLICE_NAME = re.compile(r"\d+\.mat")


def download(folder: Path) -> None:
    """Fetch whichever files are missing or fail their checksum. A bad download is never kept."""
    for name, (number, _) in FILES.items():
        causes = []
        for address in (ADDRESS, API_ADDRESS):
            try:
                _fetch(f"{address}{number}", folder / name)
                break
            except (OSError, ValueError) as error:
                causes.append(str(error))
        else:
            raise OSError(
                f"Could not download {name}. Fetch {ADDRESS}{number} in a browser, "
                f"save it as {folder / name}, and try again. The causes: {'; '.join(causes)}"
            )


def _fetch(url: str, file: Path) -> None:
    import pooch  # slow to import, and rarely needed

    checksums = {file.name: f"md5:{FILES[file.name][1]}"}
    store = pooch.create(file.parent, base_url="", registry=checksums, urls={file.name: url}, retry_if_failed=2)
    store.fetch(file.name, downloader=pooch.HTTPDownloader(progressbar=Progress(file.name), chunk_size=2**20))


def read_mat(content: bytes, variable: str) -> dict[str, np.ndarray]:
    """The arrays of a MATLAB struct, or one plain array, upright and in either file format."""
    if scipy.io.matlab.matfile_version(io.BytesIO(content))[0] < 2:
        value = scipy.io.loadmat(io.BytesIO(content), simplify_cells=True)[variable]
        arrays = value if isinstance(value, dict) else {variable: value}
        return {name: np.asarray(array) for name, array in arrays.items()}
    with h5py.File(io.BytesIO(content)) as file:
        arrays = file[variable] if isinstance(file[variable], h5py.Group) else {variable: file[variable]}
        for array in arrays.values():
            check_pixels([array.shape])
        return {name: array[()].T for name, array in arrays.items()}  # MATLAB stores columns first


def _text(codes: np.ndarray) -> str:
    return str(codes.item()) if codes.dtype.kind == "U" else "".join(chr(int(code)) for code in codes.flat)


def read_slices(files: list[Path]) -> Iterator[Slice]:
    """Slices in numerical order, from N.mat files or zips of them, with folds if cvind.mat is among them."""
    members: list[Path | zipfile.Path] = []
    for file in files:
        if file.suffix == ".zip":
            archive = open_zip(file)
            members += [zipfile.Path(archive, name) for name in archive.namelist()]
        else:
            members.append(file)
    folds = [read_mat(file.read_bytes(), "cvind")["cvind"].ravel() for file in members if file.name == "cvind.mat"]
    numbered = sorted((file for file in members if SLICE_NAME.fullmatch(file.name)), key=lambda file: int(file.stem))
    problems, progress = [], Progress("Reading slices", len(numbered))
    for member in numbered:
        try:
            record = read_mat(member.read_bytes(), "cjdata")
            fold = int(folds[0][int(member.stem) - 1]) if folds else None
            label, patient = CLASSES[int(record["label"].item())], _text(record["PID"])
            image, mask = filled(record["image"]), record["tumorMask"]
            yield Slice(image, label, patient, mask, fold, file=member.name, format="MAT")
        except (OSError, LookupError, ValueError, scipy.io.matlab.MatReadError) as error:
            problems.append(f"cannot read {member.name} as a Figshare slice ({error!r})")
        progress.update()
    refuse(files[0].parent, problems)
