"""A mixture separates by the Cahn-Hilliard equation. The minimum that it heads for is a band with two flat interfaces.

Each has the energy 2 sqrt(2) eps / 3 for a unit length, so the two together have 0.03771236.
"""

import sympy as sp

import extremal as ex

x, y = sp.symbols("x y")
c, eps = sp.Function("c")(x, y), 0.02
energy = ex.SymbolicFunctional(eps**2 * (c.diff(x) ** 2 + c.diff(y) ** 2) / 2 + (c**2 - 1) ** 2 / 4, c)

cell = ex.Box([(0, 1), (0, 1)], 96, periodic=True)
noise = ex.GaussianRandomField(0.03, scale=0.05).sample(cell, n=1, seed=0)
mixture = ex.flow(energy, cell, start=noise, times=0.03, dynamics="conserved", tolerance=1e-4)
print(mixture)
ex.plot(mixture).savefig("phase_separation.png")

band = ex.minimize(energy, cell, constraints=[(ex.SymbolicFunctional(c, c), 0)], start=sp.sin(2 * sp.pi * x))
result = band.value
print(f"energy of the band {result:.8f}")
