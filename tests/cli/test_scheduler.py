import pytest
from distributed import Client, LocalCluster

from gpudiff import differential_expression
from gpudiff.cli import running


@pytest.fixture
def idle():
    settings = {"n_workers": 0, "processes": False, "host": "127.0.0.1", "protocol": "tcp://"}
    with LocalCluster(**settings, dashboard_address="127.0.0.1:0") as cluster:
        yield cluster


def test_the_command_refuses_a_scheduler_with_no_workers(study, run, idle, monkeypatch):
    monkeypatch.setattr(running, "_CONNECTION_SECONDS", 2)
    command = "expression m.tsv --samples s.tsv --group state -o out.tsv --scheduler"
    assert "has no workers" in run(f"{command} {idle.scheduler_address}", status=2)


@pytest.mark.filterwarnings("error:The Dask cluster")
def test_python_says_that_it_waits_for_a_worker(study, idle):
    with Client(idle) as client, pytest.raises(UserWarning, match="no workers yet"):
        differential_expression(study.data, study.samples["state"], client=client)
