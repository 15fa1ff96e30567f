"""A soap film on the edge of Scherk's surface is log(cos y / cos x). At (0.5, 0) its height is 0.13058424."""

import sympy as sp

import extremal as ex

x, y = sp.symbols("x y")
u = sp.Function("u")(x, y)
area = ex.SymbolicFunctional(sp.sqrt(1 + u.diff(x) ** 2 + u.diff(y) ** 2), u)

film = ex.minimize(area, ex.Box([(-1, 1), (-1, 1)]), boundary={"all": sp.log(sp.cos(y) / sp.cos(x))})
result = film([[0.5, 0]]).item()
print(f"height {result:.8f}, area {film.value:.8f}")
ex.plot(film).savefig("minimal_surface.png")
