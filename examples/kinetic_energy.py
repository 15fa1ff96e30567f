"""The kinetic energy of two spinless fermions in a box, learned from 100 densities. An argument scales the effort.

The set-up is that of Snyder et al. (2012). The labels are T, and its FD, which is minus the potential up to a constant.
"""

import sys

import numpy as np
import sympy as sp
import torch
from matplotlib.figure import Figure

import extremal as ex

KCAL = 627.5095
effort = float(sys.argv[1]) if len(sys.argv) > 1 else 1
grid = ex.Interval(0, 1, 500, rule="uniform")
rule = ex.Interval(0, 1, 72, rule="gauss")  # few points, and none on a wall, where the density is zero
x = sp.Symbol("x")
n, v = sp.Function("n")(x), sp.Function("v")(x)


def ground_states(count, seed):
    """For potentials of three random wells: a dataset, the potentials, and the total energies."""
    generator, fine = np.random.default_rng(seed), ex.Interval(0, 1, 400)
    a, b, c = (torch.tensor(generator.uniform(*ends, (count, 3, 1))) for ends in ((1, 10), (0.4, 0.6), (0.03, 0.1)))
    k = torch.pi * torch.arange(1, 81).double()

    def potential(domain):
        return -(a * torch.exp(-((domain.points.T - b) ** 2) / (2 * c**2))).sum(1)

    waves = 2**0.5 * torch.sin(fine.points * k)
    hamiltonian = torch.diag(k**2 / 2) + waves.T @ ((potential(fine) * fine.weights)[..., None] * waves)
    levels, orbitals = (each[..., :2] for each in torch.linalg.eigh(hamiltonian))
    densities = ex.Sampled(2 * (torch.sin(grid.points * k) @ orbitals).square().sum(2), grid)
    labels = {"value": orbitals.square().sum(2) @ k**2 / 2, "derivative": -potential(rule), "up_to_constant": True}
    data = ex.Dataset(densities, rule, signature=ex.Signature("x", "n"), **labels)
    return data, ex.Sampled(potential(grid), grid), levels.sum(1)


def learn(data):
    kernels = [ex.Gaussian(width) for width in np.geomspace(0.05, 0.4, 6)]
    model = ex.problems.von_weizsaecker(dim=1) + ex.NIF(data.signature, order=0, kernels=kernels, hidden=(16, 16))
    # T varies by only a hundredth of its size, so its squared error gets 10^4 times the weight.
    print(ex.fit(model, data, weights={"value": 1e4}, steps=round(400 * effort)))
    return model


def minimise(model, potentials, start, **options):
    energy, count = model + ex.SymbolicFunctional(v * n, n, given=v), ex.SymbolicFunctional(n, n)
    held = {"boundary": {"all": 0}, "constraints": [(count, 2)], "bounds": {n: (0, None)}}
    search = {"start": start, "trial": ex.Spectral(), "tolerance": 1e-3}
    return ex.minimize(energy, rule, given={v: potentials}, **search, **held, **options)


torch.manual_seed(0)
train, (test, potentials, energies) = ground_states(100, seed=0)[0], ground_states(200, seed=1)
model = learn(train)
errors = KCAL * (model(test.f, rule) - test.value).detach()
result = float(errors.abs().mean())
state = minimise(model, potentials[0], train.f[0])
print(f"mean error of T {result:.4f} kcal/mol; one minimised energy is off by {KCAL * (state.value - energies[0]):.4f}")

figure = Figure(figsize=(10, 3.8), layout="constrained")
left, right = figure.subplots(1, 2)
left.plot(test.value, errors, ".")
left.set(xlabel="T (Ha)", ylabel="error (kcal/mol)", title="Unseen densities")
right.plot(grid.points, train.f[0](grid)[0], color="0.7", label="start")
right.plot(grid.points, state(grid), label="minimum of the learned functional")
right.plot(grid.points[::16], test.f[0](grid)[0, ::16], "k.", label="exact")
right.set(xlabel="x", ylabel="n", title="An unseen potential")
right.legend()
figure.savefig("kinetic_energy.png")
