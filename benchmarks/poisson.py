"""The paper's two Poisson problems, from the symbolic functional and from one learned model, for three seeds."""

import sympy as sp
import torch
from setups import POISSON, default_fit, s, x

import extremal as ex

DOMAIN = ex.Interval(-1, 1)
EXACT = {"u1": (x**2 - 1) * (0.8 * x**5 + 0.9 * x**4), "u2": (x**2 - 1) * (-0.8 * x**7 + x**2)}


def errors(J):
    for name, exact in EXACT.items():
        solution = ex.minimize(J, DOMAIN, given={s: -exact.diff(x, 2)}, boundary={-1: 0, 1: 0})
        truth = torch.from_numpy(sp.lambdify(x, exact)(DOMAIN.points.numpy()))
        error = DOMAIN.weights @ (solution(DOMAIN) - truth) ** 2 / (DOMAIN.weights @ truth**2)
        yield f"{name} {error.sqrt().item():.1e}"


print("symbolic:", *errors(POISSON))
for seed in range(3):
    data = ex.generate(POISSON, ex.Polynomials(20), DOMAIN, given={s: ex.Polynomials(8, scale=15)}, n=1100, seed=seed)
    model, report = default_fit(data.split(0.9)[0], seed)
    print(f"learned, seed {seed}, in {report.seconds:.0f} s:", *errors(model), flush=True)
