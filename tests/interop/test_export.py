"""Exported programs, against the models that they came from."""

import pytest
import sympy as sp
import torch

import extremal as ex

n = sp.Function("n")(*sp.symbols("x y z"))
LINE, kinds = ex.Interval(0, 1, 13, rule="uniform"), ex.operators
OPERATORS = {
    "fno": lambda: kinds.FNO(1, 2, 3, modes=3, width=4, depth=1),
    "deeponet": lambda: kinds.DeepONet(1, 2, 3, sensors=LINE, hidden=(4,), basis=5),
    "mionet": lambda: kinds.MIONet(1, 2, 3, sensors=LINE, hidden=(4,), basis=5),
    "pod": lambda: kinds.PODDeepONet(1, 2, 3, sensors=LINE, queries=LINE, hidden=(4,), basis=5),
    "belnet": lambda: kinds.BelNet(1, 2, 3, hidden=(4,), basis=5, projection=6),
    "gno": lambda: kinds.GNO(1, 2, 3, radius=0.3, width=4, depth=2),
    "dense": lambda: kinds.DenseNO(1, 2, 3, width=4, depth=2),
    "low rank": lambda: kinds.LowRankNO(1, 2, 3, width=4, depth=2),
}


@pytest.mark.filterwarnings("error::UserWarning", "ignore:The given buffer is not writable")  # torch 2.11's loader
@pytest.mark.parametrize("name", OPERATORS)
def test_operators_go_through_export(name, tmp_path):
    operator, queries = OPERATORS[name]().double(), [0.2, 0.7]
    ex.fit(operator, ex.OperatorDataset(LINE, 3 + torch.randn(6, 13, 2), LINE, 5 * torch.randn(6, 13, 3)), steps=0)
    torch.export.save(ex.interop.export(operator, LINE, queries), tmp_path / "program.pt2")
    program = torch.export.load(tmp_path / "program.pt2").module()
    for batch in (1, 200):
        inputs = torch.randn(batch, 13, 2, dtype=torch.float64)
        torch.testing.assert_close(program(inputs), operator(LINE, inputs, queries))


def test_integrands_go_through_export():
    J = ex.problems.pbe() + ex.NIF(ex.problems.pbe().signature, symmetry="rotation")
    columns = torch.rand(11, len(J.features), dtype=torch.float64, requires_grad=True)
    results = ex.interop.export(J).module()(columns), J.density(*columns.T)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(result.sum(), columns) for result in results))
    with pytest.raises(ex.ExtremalError, match="SciPy"):
        ex.interop.export(ex.SymbolicFunctional(sp.besselj(1, n), n))
