"""A request that cannot fit is refused before it is allocated, with the parameter, its value and the limit."""

import subprocess
import sys

import pytest
import torch

import extremal as ex
from extremal import operators, problems

J = ex.SymbolicFunctional.from_text("u'^2/2 - u")
LINE = ex.Interval(0, 1)


def minimize_with(trial, dim=1):
    return ex.minimize(problems.dirichlet(dim), ex.Box([(0, 1)] * dim), boundary={"all": 0}, trial=trial)


def flow_with_many_snapshots():
    return ex.flow(J, ex.Interval(0, 1, 10**6, periodic=True), start=0, times=torch.arange(10.0**6))


REQUESTS = {
    "n=1000000000": lambda: ex.generate(J, ex.Chebyshev(5), LINE, n=10**9, seed=0),
    "n=100000000000 needs .* disk": lambda: ex.generate(J, ex.Chebyshev(5), LINE, n=10**11, seed=0, path="a.h5"),
    "workers=1000000": lambda: ex.generate(J, ex.Chebyshev(5), LINE, n=1, seed=0, workers=10**6),
    "terms=1000000000": lambda: ex.Bumps(10**9),
    "n=10000000000000 of Chebyshev": lambda: ex.Chebyshev(5).sample(LINE, n=10**13, seed=0),
    "order=1000000000": lambda: ex.Chebyshev(5).sample(LINE, n=1, seed=0)(LINE, 10**9),
    "terms=1000000\\) in 1-D": lambda: minimize_with(ex.Spectral(10**6)),
    "terms=10000\\) in 3-D": lambda: minimize_with(ex.Spectral(10**4), 3),
    "cells=100000000000": lambda: minimize_with(ex.Splines(10**11)),
    "times of length 1000000": flow_with_many_snapshots,
    "10000000, 10000000.*hidden": lambda: ex.NIF(J.signature, hidden=(10**7, 10**7)),
    "modes=512": lambda: operators.FNO(3, 1, 1, modes=512),
    "depth=1000000000": lambda: operators.DenseNO(1, 1, 1, depth=10**9),
    "width=1000000": lambda: operators.GNO(1, 1, 1, width=10**6),
    "rank=10000000000": lambda: operators.LowRankNO(1, 1, 1, rank=10**10),
    "basis=10000000": lambda: operators.DeepONet(1, 1, 1, sensors=10, basis=10**7),
    "projection=10000000": lambda: operators.BelNet(1, 1, 1, projection=10**7),
    "frames=1000000000": lambda: problems.navier_stokes_data(2, 0, frames=10**9),
    "history=1000000000": lambda: ex.LBFGS(history=10**9),
}


@pytest.mark.parametrize("pattern", REQUESTS)
def test_absurd_request_is_refused(pattern, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ex.ExtremalError, match=pattern) as raised:
        REQUESTS[pattern]()
    assert "limit of" in str(raised.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_memory_limit_follows_the_resource_limit():
    code = """
import resource
from extremal.limits import get_memory_limit
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
assert get_memory_limit() == 10**9
"""
    subprocess.run([sys.executable, "-c", code], check=True)
