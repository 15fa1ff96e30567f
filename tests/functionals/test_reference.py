"""Textbook functionals, against values that were checked with a 160-digit Gateaux difference."""

import json
from pathlib import Path

import pytest
import sympy as sp
import torch

import extremal as ex

CASES = json.loads(Path(__file__).with_name("functionals.json").read_text())
KINKS = {"p_laplacian_abs_1d": 0.5, "step_load": 0.5, "huber_gradient": 0.7}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_value_and_both_derivatives(case):
    coordinates = sp.symbols(case["coords"])
    names = {name: sp.Symbol(name) for name in case["params"]}
    fields, given = ([sp.Function(name)(*coordinates) for name in case[role]] for role in ("fields", "given"))
    J = ex.SymbolicFunctional(sp.sympify(case["integrand"], names), fields, given=given, params=case["params"])
    f = [sp.sympify(case["probe"][name]) for name in case["fields"]]
    known = {name: sp.sympify(case["probe"][name]) for name in case["given"]}

    points = ex.Quadrature(case["points"], [1] * len(case["points"]))
    expected = torch.tensor(case["fd_values"], dtype=torch.float64).T[None]
    for method in ("symbolic", "autograd"):
        torch.testing.assert_close(J.derivative(f, points, known, method=method), expected, rtol=1e-11, atol=1e-11)

    parts = [case["domain"]]
    if kink := KINKS.get(case["name"]):
        ((a, b),) = case["domain"]
        parts = [[(a, kink)], [(kink, b)]]
    assert sum(J(f, ex.Box(part), known).item() for part in parts) == pytest.approx(
        case["integral"], rel=1e-11, abs=1e-12
    )
