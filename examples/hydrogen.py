"""The ground state of hydrogen, for u = r R(r) in atomic units. Its energy is -0.5."""

import sympy as sp

import extremal as ex

r = sp.Symbol("r")
u = sp.Function("u")(r)
energy, norm = ex.SymbolicFunctional(u.diff(r) ** 2 / 2 - u**2 / r, u), ex.SymbolicFunctional(u**2, u)

state = ex.minimize(energy, ex.Interval(0, 30), boundary={"all": 0}, constraints=[(norm, 1)])
result = state.value
print(f"energy {result:.10f}")
ex.plot(state).savefig("hydrogen.png")
