"""The free energy of hard rods, learned from density profiles and their potentials. An argument scales the effort.

At equilibrium the FD is the chemical potential minus the external one. The model knows only the ideal gas, and that
rods do not feel each other beyond their length. It finds the window that Percus' exact functional has.
"""

import sys

import sympy as sp
import torch
from matplotlib.figure import Figure

import extremal as ex

effort = float(sys.argv[1]) if len(sys.argv) > 1 else 1
ring = ex.Interval(0, 6, 128, periodic=True)
x, F = sp.Symbol("x"), sp.Function("F")
n, v = sp.Function("n")(x), sp.Function("v")(x)
percus = ex.problems.hard_rods()


def potentials(count, seed):
    """Each less its chemical potential, in units of kT."""
    shifts = ex.RandomExpression(sp.Symbol("mu"), {sp.Symbol("mu"): (-1, 2)}).sample(ring, count, seed, stream=1)
    return ex.Sampled(ex.GaussianRandomField(0.3).sample(ring, count, seed)(ring) - shifts(ring), ring)


def profiles(free_energy, potential):
    grand = free_energy + ex.SymbolicFunctional(v * n, n, given=v)
    states = ex.minimize(grand, ring, given={v: potential}, start=0.3, trial=ex.Spectral(len(ring)))
    return torch.stack([state(ring) for state in states])


def learn(potential):
    densities = ex.Sampled(profiles(percus, potential), ring)
    data = ex.Dataset(densities, ring, derivative=-potential(ring), signature=percus.signature)
    model = ex.SymbolicFunctional(n * (sp.log(n) - 1) + n * F(ex.convolve(kernel, n)), n, networks={F: (8, 8)})
    print(ex.fit(model, data, tolerance=1e-6 / effort**2))
    return model


torch.manual_seed(0)
kernel = ex.learned_kernel(reach=1, terms=4, lopsided=True)
model, unseen = learn(potentials(round(20 + 80 * effort), seed=0)), potentials(2, seed=1)
exact, learned = profiles(percus, unseen), profiles(model, unseen)
result = float((learned - exact).abs().max())
print(f"the density in unseen potentials is off by {result:.1e}")

figure = Figure(figsize=(10, 3.8), layout="constrained")
left, right = figure.subplots(1, 2)
left.plot(ring.points, learned[0], label="learned")
left.plot(ring.points[::2], exact[0, ::2], "k.", label="Percus")
left.set(xlabel="x", ylabel="n", title="An unseen potential")
left.legend()
gaps = torch.linspace(-1.2, 1.2, 480)
right.plot(gaps, sp.lambdify(x, kernel.shape([x]).profile.subs(model.params))(gaps.numpy()))
right.set(xlabel="x - y", title="The learned kernel")
figure.savefig("hard_rods.png")
