import html.parser
import shutil

import numpy as np
import pytest
from PIL import Image
from scans import picture, save
from sklearn.dummy import DummyClassifier

import btlib
from btlib.course.messy import COPIES, write_messy_folder
from btlib.course.report import write_report
from btlib.evaluation import folds


@pytest.fixture
def scans(tmp_path):
    root = tmp_path / "scans"
    for seed in range(20):
        save(root / "Training" / "ab"[seed % 2] / f"{seed:02d}.png", picture(seed))
    save(root / "Testing/a/fresh.png", picture(99))
    return root


def test_clean_data_have_no_findings(scans):
    audit = btlib.audit(scans)
    assert audit.counts["slices"].tolist() == [11, 10] and audit.patients.to_numpy().sum() == 21
    assert audit.findings().query("advice != ''").index.tolist() == ["patient IDs"]


def test_copies_are_counted_kept_in_one_fold_and_their_conflicts_named(scans):
    shutil.copyfile(scans / "Training/a/00.png", scans / "Testing/a/renamed.png")
    save(scans / "Testing/a/encoded.jpg", picture(2), quality=85)
    save(scans / "Testing/a/resized.png", picture(4).resize((200, 200)))
    save(scans / "Training/b/twin.bmp", picture(6))
    for name in "ab":
        save(scans / "Training" / name / "empty.png", Image.new("L", (96, 96), 7))
    data = btlib.load(scans)
    audit = btlib.audit(data)
    assert audit.duplicates["duplicate"].value_counts().to_dict() == {"exact": 2, "near": 2}
    assert audit.across_split.set_index("name")["in training"].to_dict() == {
        "Testing/a/encoded.jpg": "a near copy",
        "Testing/a/renamed.png": "an exact copy",
        "Testing/a/resized.png": "a near copy",
    }
    assert "conflict: Training/a/06.png = Training/b/twin.bmp" in repr(audit) and len(audit.conflicts) == 2
    assert audit.blank["name"].tolist() == ["Training/a/empty.png", "Training/b/empty.png"]
    for _, test in folds(data):
        tested = np.array(data.names())[test]
        assert np.array_equal(np.isin(audit.duplicates["name"], tested), np.isin(audit.duplicates["of"], tested))


@pytest.mark.parametrize(("side", "suffix", "clue"), [(64, "png", "image size"), (96, "jpg", "file format")])
def test_a_class_from_another_source_is_a_shortcut(tmp_path, side, suffix, clue):
    for seed in range(10):
        save(tmp_path / f"scans/a/{seed}.png", picture(seed))
        save(tmp_path / f"scans/b/{seed}.{suffix}", picture(10 + seed, side))
    scores = btlib.audit(tmp_path / "scans").shortcuts["balanced accuracy"]
    assert scores[clue] == 1 and scores.drop(clue).item() <= 0.6


def test_arrays_without_files_can_be_audited(bars):
    audit = btlib.audit(bars[[0, 0, 50]])
    assert audit.duplicates["of"].tolist() == ["slice 0"] and audit.shortcuts["balanced accuracy"].isna().all()


def test_the_example_folder_has_the_faults_that_it_lists(tmp_path, phantom_cache, monkeypatch):
    monkeypatch.setenv("BTLIB_CACHE", str(phantom_cache))
    audit = btlib.audit(write_messy_folder(tmp_path)[0])
    assert audit.across_split["name"].str.contains("(1)", regex=False).sum() == COPIES
    assert len(audit.conflicts) == len(audit.blank) == 2
    assert (audit.shortcuts["balanced accuracy"] > audit.shortcuts["guessing"] + 0.1).all()


def test_the_report_names_no_file_and_labels_stay_text(tmp_path):
    hostile = "<script>alert(1)</script>{{7*7}}$\\x$"
    for seed in range(4):
        save(tmp_path / f"{seed}&amp;.png", picture(seed))
    rows = [f"{seed}&amp;.png,{hostile if seed % 2 else '=1+1'}" for seed in range(4)] + [f"0&amp;.png,{hostile}"]
    (tmp_path / "manifest.csv").write_text("\n".join(["image,label", *rows]), encoding="utf-8")
    data = btlib.load(tmp_path / "manifest.csv")
    results = {f'"{hostile}': btlib.evaluate(DummyClassifier(), data, n_folds=2)}
    page = write_report(tmp_path / "report.html", btlib.audit(data), results, hostile, hostile)
    parser, tags, text = html.parser.HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), text.append
    parser.feed(page.read_text(encoding="utf-8"))
    assert "script" not in tags and tags.count("img") == 1 and ".png" not in "".join(text) and text.count(hostile) >= 5


def test_sartajs_test_folder_is_mostly_copies(real_data):
    seen = btlib.audit("sartaj").across_split["in training"]
    assert seen.isin(["an exact copy", "a near copy"]).sum() >= 251
