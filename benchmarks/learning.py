"""Learning from partial and noisy labels, and back to formulas. Name some parts to run those alone.

A path that ends in .mat adds the KdV trajectory: `appendix/Data/KdV.mat` of github.com/maziarraissi/PINNs.
"""

import contextlib
import runpy
import statistics
import sys
import tempfile
import time
from pathlib import Path

import sympy as sp
import torch
from scipy.io import loadmat
from setups import u, x

import extremal as ex

SEEDS = range(2, 5)


def example(name):
    """The functions of an example, which runs once with little effort."""
    script, sys.argv = Path(__file__).resolve().parents[1] / f"examples/{name}.py", [name, "0.05"]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(None):
        names = runpy.run_path(str(script))
    names["learn"].__globals__["effort"] = 1
    return names


def kernel_ridge(train, test, grid):
    """Its mean error with the published width and ridge, and with those that leave-one-out errors favour."""
    known, unknown = (data.f(grid)[..., 0] for data in (train, test))
    targets, results = train.value - train.value.mean(), {}
    for width in (43, 5, 10, 20, 80, 160, 320):
        gram, across = ((-(torch.cdist(each, known) ** 2) / (2 * width**2)).exp() for each in (known, unknown))
        for ridge in (1.2e-13, 1e-14, 1e-12, 1e-11, 1e-10, 1e-8, 1e-6):
            inverse = torch.linalg.inv(gram + ridge * torch.eye(len(gram)))
            weights = torch.linalg.solve(gram + ridge * torch.eye(len(gram)), targets)
            error = (across @ weights + train.value.mean() - test.value).abs().mean()
            results[width, ridge] = float((weights / inverse.diagonal()).abs().mean()), float(error)
    return results[43, 1.2e-13][1], min(results.values())[1]


def box():
    names = example("kinetic_energy")
    kcal, rule = names["KCAL"], names["rule"]
    test, potentials, energies = names["ground_states"](1000, seed=10)
    for seed in SEEDS:
        torch.manual_seed(seed)
        model = names["learn"](train := names["ground_states"](100, seed)[0])
        error = kcal * (model(test.f, rule) - test.value).abs().mean()
        ridge = [kcal * each for each in kernel_ridge(train, test, names["grid"])]
        print(f"box {seed}: T {error:.4f} kcal/mol; kernel ridge {ridge[0]:.3f}, cross-validated {ridge[1]:.3f}")
        started, states = time.perf_counter(), names["minimise"](model, potentials[:200], train.f[0], strict=False)
        total = kcal * (torch.tensor([state.value for state in states], dtype=torch.float64) - energies[:200]).abs()
        kinetic = kcal * (torch.cat([model(state, rule) for state in states]) - test.value[:200]).abs()
        print(
            f"  minimised: energy mean {total.mean():.4f}, worst {total.max():.3f}; T mean {kinetic.mean():.3f}, worst "
            f"{kinetic.max():.2f}; {sum(state.kind != 'minimum' for state in states)} not a minimum; "
            f"{(time.perf_counter() - started) / 200:.2f} s each"
        )


def slit():
    J, started = ex.problems.hard_rods(), time.perf_counter()
    state = ex.minimize(J - 2 * ex.SymbolicFunctional(*J.fields, J.fields), ex.Interval(0.5, 9.5), start=0.5)
    print(f"slit: beta*Omega off by {state.value + 14.63255268:.1e} in {time.perf_counter() - started:.1f} s")


def rods():
    names = example("hard_rods")
    exact = names["profiles"](names["percus"], unseen := names["potentials"](50, seed=10))
    for seed in SEEDS:
        torch.manual_seed(seed)
        learned = names["profiles"](names["learn"](names["potentials"](100, seed)), unseen)
        print(f"rods {seed}: largest error of the density {(learned - exact).abs().max():.1e}")


def gaps(formula, truth):
    """The largest relative error of a coefficient, if the formula has the right terms."""
    found = formula.expression.as_coefficients_dict()
    return f"{max(abs(found[t] / c - 1) for t, c in truth.items()):.1e}" if found.keys() == truth.keys() else formula


def kdv(path):
    file, truth = loadmat(path), {u**3: -1 / 6, u.diff(x) ** 2: 0.00125}
    data = ex.Dataset.from_trajectory(
        file["uu"].T, ex.Grid(file["x"], periodic=True), file["tt"], dynamics="hamiltonian"
    )
    a, b = sp.symbols("a b")
    J = ex.SymbolicFunctional(a * u**3 + b * u.diff(x) ** 2, u, params={a: 0, b: 0}, trainable=True)
    seconds = ex.fit(J, data).seconds
    print(f"kdv: constants {gaps(ex.SymbolicFunctional(J.expression.subs(J.params), u), truth)} in {seconds:.1f} s")
    print(f"  distilled from the data {gaps(ex.distill(data), truth)}")
    for seed in SEEDS:
        torch.manual_seed(seed)
        seconds = ex.fit(model := ex.NIF(data.signature), data).seconds
        print(f"  distilled from a NIF {gaps(ex.distill(model, data), truth)}, which took {seconds:.1f} s")


def values():
    grid, errors = ex.Interval(-1, 1, 100, rule="uniform"), []
    for seed in range(5):
        train, test = ex.generate(ex.SymbolicFunctional(u**3, u), ex.Polynomials(3), grid, n=1000, seed=seed).split(0.1)
        torch.manual_seed(seed)
        model = ex.NIF(train.signature, symmetry="translation")
        seconds = ex.fit(model, ex.Dataset(ex.Sampled(train.f(grid), grid), grid, value=train.value)).seconds
        errors.append((model.derivative(test.f, grid) - test.derivative).square().mean().item())
    print(
        f"values: FD MSE median {statistics.median(errors):.1e}, worst {max(errors):.1e}; the last in {seconds:.1f} s"
    )


def noise():
    truth = {u.diff(x) ** 2: 0.005, u**4: 0.25, u**2: -0.5}
    for periodic in (True, False):
        grid = ex.Interval(0, 1, 128, rule="uniform", periodic=periodic)
        for seed in SEEDS:
            torch.manual_seed(seed)
            exact = ex.generate(ex.problems.allen_cahn(), ex.GaussianRandomField(0.2), grid, n=200, seed=seed)
            f, derivative = (
                each + 0.01 * each.std() * torch.randn_like(each) for each in (exact.f(grid), exact.derivative)
            )
            data = ex.Dataset(ex.Sampled(f, grid, smooth=True), grid, derivative=derivative)
            ex.fit(model := ex.NIF(data.signature), data)
            direct, learned = gaps(ex.distill(data), truth), gaps(ex.distill(model, data), truth)
            print(f"noise, {'ring' if periodic else 'walls'} {seed}: from the data {direct}, from a NIF {learned}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (box, slit, rods, values, noise)}
    for word in sys.argv[1:] or list(parts):
        kdv(word) if word.endswith(".mat") else parts[word]()
