"""A chain of length 3 across a span of 2 sags by 1.00526652."""

import sympy as sp

import extremal as ex

x = sp.Symbol("x")
y = sp.Function("y")(x)
ds = sp.sqrt(1 + y.diff(x) ** 2)
energy, length = ex.SymbolicFunctional(y * ds, y), ex.SymbolicFunctional(ds, y)

chain = ex.minimize(energy, ex.Interval(-1, 1), boundary={"all": 0}, constraints=[(length, 3)])
result = -chain([0]).item()
print(f"sag {result:.8f}, tension at the ends {-chain.multipliers[0]:.8f}")
ex.plot(chain).savefig("catenary.png")
