"""A cantilever under its own weight q and a tip load F bends by q L^4/(8 EI) + F L^3/(3 EI), here 0.02."""

import sympy as sp

import extremal as ex

x, EI, q = sp.symbols("x EI q")
w = sp.Function("w")(x)
energy = ex.SymbolicFunctional(EI * w.diff(x, 2) ** 2 / 2 - q * w, w, params={EI: 2e4, q: 80})

beam = ex.minimize(energy, ex.Interval(0, 2), boundary={0: {w: 0, w.diff(x): 0}}, boundary_energy={2: -90 * w})
result = beam([2]).item()
print(f"tip deflection {result:.8f}, moment at the wall {2e4 * beam([0], derivative=2).item():.4f}")
ex.plot(beam).savefig("beam.png")
