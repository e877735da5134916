import subprocess
import sys

import pandas as pd
from scans import picture, save, tree, write_table

from btlib.course.cli import main


def test_the_status_says_whether_the_given_split_leaks(tmp_path, capsys):
    root = tree(tmp_path / "scans", "train/a/1.png", "train/b/2.png", "test/a/3.png")
    assert main(["audit", str(root)]) == 0 and "the leak is unknown" in capsys.readouterr().out
    save(root / "test/b/4.jpg", picture(0))
    (root / "README").write_text("Read me.", encoding="utf-8")
    assert main(["audit", str(root)]) == 1
    printed = capsys.readouterr().out
    assert all(part in printed for part in ["test/b/4.jpg = train/a/1.png", "passed over: README", "split leaks: 1 of"])
    assert main(["audit", str(tmp_path / "absent")]) == 2


def test_a_patient_in_two_given_folds_is_a_leak(tmp_path):
    names = ["1.png", "2.png", "3.png"]
    for folds, status in [([1, 1, 2], 0), ([1, 2, 2], 1)]:
        table = write_table(
            tree(tmp_path, *names) / "list.csv", image=names, label=list("aab"), patient=list("AAB"), fold=folds
        )
        assert main(["audit", str(table)]) == status


def test_the_table_and_the_page_keep_text_as_text_and_replace_only_an_audit(tmp_path):
    label, names = "=1+1<script>", ["1.png", "2.png"]
    table = write_table(tree(tmp_path, *names) / "list.csv", image=[*names, "1.png"], label=[label, "b", "b"])
    outputs = ["--csv", str(tmp_path / "audit.csv"), "--html", str(tmp_path / "audit.html")]
    assert main(["audit", str(table), *outputs]) == main(["audit", str(table), *outputs]) == 0
    written, page = pd.read_csv(tmp_path / "audit.csv"), (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert f"'{label}" in written["name"].tolist() and (written["topic"] == "conflicts").sum() == 2
    assert "<script>" not in page and "=1+1&lt;script&gt;" in page
    before = table.read_bytes()
    assert main(["audit", str(table), "--csv", str(table)]) == 2 and table.read_bytes() == before


def test_it_imports_neither_jax_nor_jupyter(tmp_path):
    code = "import sys; from btlib.course.cli import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"
    command = [sys.executable, "-c", code, "audit", str(tree(tmp_path / "scans", "a/1.png", "b/2.png"))]
    imported = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout.split()
    assert not {"jax", "flax", "numba", "papermill", "IPython"} & set(imported)
