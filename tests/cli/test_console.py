"""The command as a process: its start, its warnings and its end."""

import signal
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest

GPUDIFF = [sys.executable, "-m", "gpudiff"]
EXPRESSION = "expression m.tsv --samples s.tsv --group state -o out.tsv"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gpudiff", "expression", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--samples" in finished.stdout
    assert "numpy" not in finished.stderr


def test_info(run):
    assert "numba" in run("info")


@pytest.mark.filterwarnings("always:fdr=")
def test_warning_is_one_plain_line(study, run):
    printed = run(f"{EXPRESSION} --fdr median --permutations 20")
    assert "\nWarning: fdr='median'" in printed
    assert ".py" not in printed


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_interrupt_leaves_no_file_and_no_traceback(study, name):
    number = signal.Signals[name]
    before = set(study.folder.iterdir())
    # The main table is already drafted when the endless bootstrap is interrupted.
    command = [*GPUDIFF, *EXPRESSION.split(), "--permutations", "100", "--stability", "100000"]
    # A suite started in the background would hand on its shell's order to ignore it.
    heed = partial(signal.signal, number, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            while not any(path.stat().st_size for path in study.folder.glob("*.part")):
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.05)
            process.send_signal(number)
            printed = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert "Traceback" not in printed
    assert set(study.folder.iterdir()) == before


def test_demo_finds_abl1(run, tmp_path):
    assert "1636_g_at" in run(f"demo -o '{tmp_path}/demo'")
    genes = pd.read_csv(tmp_path / "demo" / "genes.tsv", sep="\t")
    assert len(genes) == 12_625
    assert {"1636_g_at", "39730_at", "1635_at"} <= set(genes["feature"].head(10))
    assert pd.read_csv(tmp_path / "demo" / "pairs.tsv", sep="\t")["qvalue"].min() < 0.05
    assert {path.name for path in tmp_path.glob("demo/*.html")} == {
        "genes.html",
        "pairs.html",
        "modules.html",
    }
