"""What a notebook's set-up cell calls."""

import os
import platform
from importlib.metadata import version
from pathlib import Path

from btlib.progress import Progress
from btlib.storage import cache_folder, digest
from btlib.store import pack as packs

DRIVE = Path("/content/drive")


def set_up(pack: str = "", drive: bool = False) -> None:
    """Keep downloads and finished work on Google Drive if asked, open a lecturer's pack, and say what is running."""
    if drive:
        _use_drive()
    if chosen := pack.strip() or os.environ.get("BTLIB_PACK"):
        use_pack(chosen)
    import jax

    libraries = ", ".join(f"{name} {version(name)}" for name in ("btlib", "jax", "flax", "scikit-learn"))
    device = jax.devices()[0]
    print(f"Python {platform.python_version()}, {libraries}. Device: {device.device_kind}.")


def _use_drive() -> None:
    try:
        from google.colab import drive
    except ImportError as error:
        raise ImportError("drive = True works only in Colab. Elsewhere, set BTLIB_CACHE to choose a folder.") from error
    drive.mount(str(DRIVE))
    folder = DRIVE / "MyDrive" / "btlib"
    os.environ["BTLIB_CACHE"] = str(folder)
    os.environ.setdefault("BTLIB_DATA", str(folder / "downloads"))
    os.environ.setdefault("HF_HUB_CACHE", str(folder / "downloads" / "hub"))


def use_pack(place: str | os.PathLike[str]) -> Path:
    """Take data and finished work from the pack at this URL or path. A URL is downloaded once."""
    is_remote = str(place).startswith(("http://", "https://"))
    file = _download(str(place)) if is_remote else Path(place).expanduser().resolve()
    if not file.is_file():
        raise FileNotFoundError(f"There is no pack at {place}.")
    try:
        pack = packs.Pack(file)
    except ValueError as error:
        if not is_remote:
            raise
        file.unlink()  # or the next try would find it again
        raise ValueError(f"{place} must lead to the pack itself, and not to a page about it. {error}") from error
    os.environ["BTLIB_PACK"] = str(file)
    if pack.is_current:
        print(f"Using the lecturer's pack, made under the profile {pack.profile}.")
    else:
        print("This pack was made by another version of btlib. Its data are used, and its results computed again.")
    return file


def _download(url: str) -> Path:
    import pooch  # slow to import, and rarely needed

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=Progress("The pack"), chunk_size=2**20)
    try:
        return Path(
            pooch.retrieve(url, None, f"{digest(url)[:16]}.zip", cache_folder() / "packs", downloader=downloader)
        )
    except OSError as error:
        raise OSError(f"Could not download the pack from {url}. The cause: {error}") from error
