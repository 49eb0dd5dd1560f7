import sys

from backends.cuda import pretend_cupy

import gpudiff
from gpudiff.backends.cpu import CpuBackend
from gpudiff.cli.diagnosis import describe


def test_every_device_here_passes_its_check():
    lines = dict(describe())
    assert lines["gpudiff"] == gpudiff.__version__
    assert int(lines["threads"]) >= 1
    checks = {value for name, value in lines.items() if name.endswith(" check")}
    assert checks == {"ok: all three analyses match the portable code."}


def test_a_wrong_answer_and_a_missing_gpu_are_reported(monkeypatch):
    right = CpuBackend.null_scores
    monkeypatch.setattr(CpuBackend, "null_scores", lambda *arguments: right(*arguments) * 1.001)
    monkeypatch.setitem(sys.modules, "cupy", None)
    lines = dict(describe())
    assert lines["cpu check"].startswith("FAILED: null_median")
    assert "needs CuPy" in lines["cuda"]


def test_each_card_is_listed_with_any_kernel_that_gave_way():
    def break_on_second_card(code):
        return code.replace("level[-1]", "0") if pretend_cupy.Device().id else code

    with pretend_cupy.installed(edit=break_on_second_card):
        lines = dict(describe())
    assert (lines["cuda runtime"], lines["cuda driver"]) == ("12.9", "13.0")
    assert lines["cuda:1"] == "Pretend, 16.0 GiB, compute capability 7.5"
    assert lines["cuda:0 check"] == "ok: all three analyses match the portable code."
    assert "The ranking kernel failed its check on cuda:1" in lines["cuda:1 check"]


def test_a_card_that_cannot_run_does_not_stop_the_report():
    with pretend_cupy.installed(n_cards=1, largest_allocation=0):
        lines = dict(describe())
    assert lines["cpu check"].startswith("ok")
    assert lines["cuda:0 check"].startswith("FAILED")
