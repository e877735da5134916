import hashlib
import http.server
import threading
import zipfile
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
import scipy.io
from mishaps import KILLED, finish, start

import btlib
from btlib.readers import figshare
from btlib.storage import cache_folder, data_folder


def write_mat(path, variable, value, modern=True):
    """Write as MATLAB does: v7.3 is HDF5 behind a header, with arrays transposed and text as codes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not modern:
        return scipy.io.savemat(path, {variable: value})
    entries = (
        {f"{variable}/{key}": each for key, each in value.items()} if isinstance(value, dict) else {variable: value}
    )
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, entry in entries.items():
            file[name] = np.atleast_2d(np.uint16([ord(c) for c in entry]) if isinstance(entry, str) else entry).T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_slice(folder, number, patient="100360", side=32, peak=1000, label=1, modern=True):
    image = np.zeros((side, side), np.int16)
    image[: side // 4, side // 2 :] = peak  # top right
    own_picture = np.random.default_rng(number).random((side // 2, side // 2))
    image[-(side // 2) :, : side // 2] = own_picture * (peak // 2)
    record = {
        "image": image,
        "tumorMask": np.uint8((image == peak) & (peak > 0)),
        "PID": patient,
        "label": float(label),
    }
    write_mat(folder / f"{number}.mat", "cjdata", record, modern)


@pytest.mark.parametrize("modern", [True, False])
def test_both_formats_load_upright_with_the_whole_id(tmp_path, modern):
    write_slice(tmp_path, 1, "MR040240B", label=2, modern=modern)
    write_slice(tmp_path, 2, "007", label=3, modern=modern)
    data = btlib.load(tmp_path, size=16)
    assert data.patients.tolist() == ["MR040240B", "007"]
    assert data.labels.tolist() == ["glioma", "pituitary"]
    assert (data.images[0, :4, 8:] == 255).all()
    assert data.masks[0, :4, 8:].all() and data.masks[0].sum() == 32


def test_mixed_sizes_and_intensities(tmp_path):
    for number, (side, peak) in enumerate([(64, 238), (32, 12728), (32, 32767), (32, 0)], start=1):
        write_slice(tmp_path, number, side=side, peak=peak)
    data = btlib.load(tmp_path, size=20)
    assert data.images.max(axis=(1, 2)).tolist() == [255, 255, 255, 0]
    assert data.masks.dtype == bool and data.masks.sum(axis=(1, 2)).tolist() == [50, 50, 50, 0]


@pytest.mark.parametrize("modern", [True, False])
def test_folds_follow_the_file_number(tmp_path, modern):
    for number in (10, 2, 1):
        write_slice(tmp_path, number, patient=str(number))
    write_mat(tmp_path / "cvind.mat", "cvind", np.array([[5.0, 4, 1, 1, 1, 1, 1, 1, 1, 3]]), modern)
    data = btlib.load(tmp_path)
    assert list(zip(data.patients, data.folds, strict=True)) == [("1", 5), ("2", 4), ("10", 3)]


def test_lettered_ids_form_one_group(tmp_path):
    for number, patient in enumerate(["MR040240", "MR040240B", "MR040240C", "MR040241", "ANNA", "ANNE"], start=1):
        write_slice(tmp_path, number, patient)
    assert btlib.load(tmp_path).groups.tolist() == [*["MR040240"] * 3, "MR040241", "ANNA", "ANNE"]


def test_a_damaged_slice_is_named(tmp_path):
    write_slice(tmp_path, 1)
    (tmp_path / "2.mat").write_bytes((tmp_path / "1.mat").read_bytes()[:900])
    with pytest.raises(ValueError, match=r"2\.mat"):
        btlib.load(tmp_path)


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A loopback server with a small data set, which commits the faults listed in `faults`, one a request."""
    source = tmp_path / "published"
    write_mat(source / "cvind.mat", "cvind", np.array([[1.0, 2, 3]]))
    with zipfile.ZipFile(source / "slices.zip", "w") as archive:
        for number in (3, 1, 2):
            write_slice(source, number, patient=f"P{number}", label=number)
            archive.write(source / f"{number}.mat", f"{number}.mat")
    names = ["slices.zip", "cvind.mat"]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            content = (source / names[int(self.path[1:])]).read_bytes()
            status, length, body = {
                None: (200, len(content), content),
                "empty": (202, 0, b""),
                "refused": (403, 0, b""),
                "cut short": (200, len(content), content[:100]),
                "corrupt": (200, len(content), content[::-1]),
            }[server.faults.pop() if server.faults else None]
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.faults, server.requests, server.source = [], 0, source
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    files = {name: (at, hashlib.md5((source / name).read_bytes()).hexdigest()) for at, name in enumerate(names)}
    monkeypatch.setattr(figshare, "FILES", files)
    monkeypatch.setattr(figshare, "ADDRESS", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)
    yield server
    server.shutdown()
    server.server_close()


def test_a_download_is_retried_and_happens_once(publisher):
    publisher.faults = ["cut short"]
    data = btlib.load("figshare", size=16)
    assert data.labels.tolist() == ["meningioma", "glioma", "pituitary"] and data.folds.tolist() == [1, 2, 3]
    assert len(btlib.load("figshare", size=8)) == 3
    assert publisher.requests == 3


@pytest.mark.parametrize("fault", ["empty", "refused", "cut short", "corrupt"])
def test_a_bad_download_is_not_kept_and_can_be_fetched_by_hand(publisher, fault):
    publisher.faults = [fault] * 9
    folder = data_folder() / "figshare"
    with pytest.raises(OSError) as raised:
        btlib.load("figshare")
    assert f"{figshare.ADDRESS}0" in str(raised.value) and str(folder / "slices.zip") in str(raised.value)
    assert not list(folder.iterdir()) and not cache_folder().exists()
    for name in figshare.FILES:
        (folder / name).write_bytes((publisher.source / name).read_bytes())
    assert len(btlib.load("figshare")) == 3


def test_the_api_serves_when_the_download_host_refuses(publisher, monkeypatch):
    monkeypatch.setattr(figshare, "API_ADDRESS", figshare.ADDRESS)
    publisher.faults = ["refused"] * 3
    assert len(btlib.load("figshare", size=16)) == 3 and publisher.requests == 3 + 2


def test_prepared_data_survive_new_file_times(publisher, monkeypatch):
    before = btlib.load("figshare", size=16)
    for file in (data_folder() / "figshare").iterdir():
        file.write_bytes(file.read_bytes())
    monkeypatch.setattr(figshare, "read_slices", Mock(side_effect=AssertionError("read again")))
    assert (btlib.load("figshare", size=16).images == before.images).all() and publisher.requests == 2


def test_a_read_only_data_folder_sends_downloads_to_the_cache(publisher, monkeypatch):
    monkeypatch.setattr("pathlib.Path.touch", Mock(side_effect=PermissionError))
    assert len(btlib.load("figshare")) == 3
    assert not data_folder().exists()


def test_the_prepared_copy_has_the_published_counts(real_data):
    data = btlib.load("figshare", size=64)
    assert data.counts()["slices"].to_dict() == {"glioma": 1426, "meningioma": 708, "pituitary": 930}
    assert (len(set(data.patients)), len(set(data.groups))) == (233, 209)
    assert np.bincount(data.folds)[1:].tolist() == [542, 679, 572, 628, 643]
    if (folder := real_data / "originals" / "figshare").is_dir():
        originals = btlib.load(folder, size=64)
        prepared = data[sorted(int(file.stem) - 1 for file in folder.glob("[0-9]*.mat"))]
        for field in ("labels", "patients", "folds"):
            assert getattr(originals, field).tolist() == getattr(prepared, field).tolist()
        assert abs(originals.images.astype(int) - prepared.images).max() <= 2
        assert (originals.masks != prepared.masks).mean() < 0.002


def test_a_kill_during_a_download_keeps_the_finished_files(publisher):
    code = f"""
    import os, pooch, btlib
    from btlib.readers import figshare
    figshare.ADDRESS, figshare.FILES = {figshare.ADDRESS!r}, {figshare.FILES!r}
    download = pooch.HTTPDownloader.__call__

    def killed_in_the_second(self, url, file, *rest):
        download(self, url, file, *rest)
        if url.endswith("1"):
            os.truncate(file, 100)
            os._exit(9)

    pooch.HTTPDownloader.__call__ = killed_in_the_second
    btlib.load("figshare")
    """
    finish(start(code), KILLED)
    before = publisher.requests
    assert btlib.load("figshare").folds.tolist() == [1, 2, 3] and publisher.requests == before + 1
