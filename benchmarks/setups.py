"""The problems of the NIF paper, and one nonlinear functional, as the benchmarks share them."""

import sympy as sp
import torch

import extremal as ex

x = sp.Symbol("x")
u, s = sp.Function("u")(x), sp.Function("s")(x)

INTEGRANDS = {"J0": u, "J1": x * u.diff(x), "nonlinear": sp.sqrt(1 + u.diff(x) ** 2) + sp.cos(u)}
FAMILIES = {"polynomials": ex.Polynomials(20), "sinusoids": ex.Sinusoids(20)}
POISSON = ex.SymbolicFunctional(u.diff(x) ** 2 / 2 - s * u, u, given=s)


def paper_data(functional, family, seed, n=1100):
    """The training and the held-out functions, on 256 uniform points of [0, 1]."""
    J = ex.SymbolicFunctional(INTEGRANDS[functional], u)
    return ex.generate(J, FAMILIES[family], ex.Interval(0, 1, 256, rule="uniform"), n=n, seed=seed).split(0.9)


def default_fit(train, seed, **options):
    """A default model and the report of its default fit."""
    torch.manual_seed(seed)
    model = ex.NIF(train.signature)
    return model, ex.fit(model, train, seed=seed, progress=False, **options)
