import os
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import psutil
import pytest
import simulations as sim
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

from gpudiff import differential_correlation, differential_expression
from gpudiff._core.options import RunOptions
from gpudiff._core.runtime import open_runtime

ANALYSES = [differential_expression, differential_correlation]


@pytest.fixture(scope="module")
def study():
    x, groups = sim.planted_module(np.random.default_rng(0), 25, 40, 0.7, 0, n_features=800)
    x[-20:] += groups
    return x, groups


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_cluster_gives_the_local_table(client, study, analysis):
    remote, local = (analysis(*study, client=where, device="cpu") for where in (client, None))
    assert_frame_equal(remote.table, local.table, check_exact=True)


@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_killed_worker_changes_nothing(client, study, analysis, monkeypatch):
    client.wait_for_workers(2)
    submit, killed = client.submit, []

    def kill_a_holder_then_submit(function, job, **keywords):
        holders = client.who_has([job]).get(job.key) if hasattr(job, "key") else None
        if holders and not killed:
            killed.append(client.run(os.getpid)[holders[0]])
            psutil.Process(killed[0]).kill()
        return submit(function, job, **keywords)

    monkeypatch.setattr(client, "submit", kill_a_holder_then_submit)
    remote = analysis(*study, client=client, device="cpu")
    assert killed
    assert_frame_equal(remote.table, analysis(*study, device="cpu").table, check_exact=True)


def test_a_cluster_gets_the_rows_of_a_file_from_this_process(client, study, tmp_path):
    x, groups = study
    with h5py.File(tmp_path / "x.h5", "w") as file:
        remote = differential_expression(file.create_dataset("x", data=x), groups, client=client)
    assert_frame_equal(remote.table, differential_expression(x, groups).table)


def test_results_come_in_order_and_few_tasks_run_ahead():
    started = []

    def work(job, backend, task):
        started.append(task)
        return job * task

    with open_runtime(RunOptions.checked(0.05, 0, "cpu", 2, None, None), None) as runtime:
        for task, result in enumerate(runtime.map(work, 3, range(100), "", 100)):
            assert result == 3 * task
            assert len(started) <= task + 10


@pytest.mark.parametrize("analysis", ANALYSES)
def test_progress_is_shown_only_where_wanted(study, analysis, capsys):
    analysis(*study, permutations=2)
    assert capsys.readouterr() == ("", "")
    analysis(*study, permutations=2, progress=True)
    assert "block" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("analysis", ANALYSES)
def test_ctrl_c_ends_a_run_that_would_take_hours(analysis):
    script = f"""
import signal, numpy as np, gpudiff
signal.signal(signal.SIGINT, signal.default_int_handler)
x, groups = np.random.default_rng(0).normal(size=(5000, 100)), np.arange(100) % 2
gpudiff.{analysis.__name__}(x[:9], groups, permutations=2)
print(flush=True)
gpudiff.{analysis.__name__}(x, groups, permutations=10**9)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=-1, stderr=-1) as process:
        process.stdout.readline()
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
