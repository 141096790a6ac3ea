"""The command under mpirun. $ISOSHARD names a binary that was built without the `mpi` feature."""

import os
import shutil
import subprocess

import pytest

MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--timeout", "300"),
    *("--mca", "oob_tcp_if_include", "lo", "-n", "2"),
]


def launch(line, **settings):
    if shutil.which("mpirun") is None:
        assert "CI" not in os.environ, "CI must install mpirun"
        pytest.skip("mpirun is not installed")
    words = [*MPIRUN, os.environ["ISOSHARD"], *line.split()]
    return subprocess.run(words, capture_output=True, text=True, env=os.environ | settings)


@pytest.mark.parametrize(
    "line",
    ["matmul --size 8", "layout --mesh x=2 --spec x --shape 5", "inspect missing", "--version"],
)
def test_a_build_without_the_feature_says_so(line):
    job = launch(line)
    assert (job.returncode, job.stdout) == (1, "")
    assert "launched as 2 ranks, but was built without isoshard's `mpi` feature" in job.stderr


def test_separate_copies_can_be_asked_for():
    job = launch("cholesky --size 8", ISOSHARD_MPI="0")
    assert (job.returncode, job.stdout.count("fingerprint")) == (0, 2)
