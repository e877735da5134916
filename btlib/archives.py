"""Zip files from anywhere."""

import errno
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from btlib.storage import explaining_a_full_disk

MOST_UNPACKED = 20 * 10**9  # bytes
MOST_MEMBERS = 10**6


@contextmanager
def explaining_damage(message: str) -> Iterator[None]:
    """On bad bytes, each kind of compression raises errors of its own. Only the disk's errors are let through."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise ValueError(f"{message} The cause: {error!r}") from error


def open_zip(path: Path) -> zipfile.ZipFile:
    """Judged by its index alone: zipfile never unpacks more of a member than the index declares."""
    with explaining_damage(f"{path} is no zip file, or is cut short or damaged."):
        archive = zipfile.ZipFile(path)
    members = archive.infolist()
    # Windows paths know both kinds of slash, and drive letters.
    escaping = [
        each.filename for each in members if (name := PureWindowsPath(each.filename)).anchor or ".." in name.parts
    ]
    size = sum(member.file_size for member in members)
    if escaping:
        problem = f"the path {escaping[0]!r} leads out of its folder"
    elif size > MOST_UNPACKED or len(members) > MOST_MEMBERS:
        problem = (
            f"it unpacks to {size / 1e9:.1f} GB in {len(members):,} files, and the limit is "
            f"{MOST_UNPACKED / 1e9:.0f} GB in {MOST_MEMBERS:,}. If you trust it, unpack it yourself"
        )
    else:
        return archive
    archive.close()
    raise ValueError(f"Refusing {path}: {problem}.")


@contextmanager
def unpacked(path: Path, part: str = "") -> Iterator[Path]:
    """The zip, or one folder of it, for as long as the block lasts. It is not cached: DICOM headers name people."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve() / path.stem
        folder.mkdir()
        with open_zip(path) as archive, explaining_a_full_disk(folder):
            for member in archive.infolist():
                member.filename = member.filename.replace("\\", "/")  # as older Windows tools write them
                if member.filename.startswith(part):
                    with explaining_damage(f"Cannot unpack {member.filename} from {path}."):
                        archive.extract(member, folder)
        try:
            yield folder / part
        except (ValueError, FileNotFoundError) as error:
            error.args = (str(error).replace(str(folder), str(path)),)
            raise
