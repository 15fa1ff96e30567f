"""The quickest slide from rest at (0, 0) to (pi, 2), with y downward and g = 1: a cycloid, in the time pi."""

import sympy as sp

import extremal as ex

x = sp.Symbol("x")
y = sp.Function("y")(x)
duration = ex.SymbolicFunctional(sp.sqrt((1 + y.diff(x) ** 2) / (2 * y)), y)

domain = ex.Interval(0, sp.pi, grading=(3, 1))  # the slide starts vertically
slide = ex.minimize(duration, domain, boundary={0: 0, sp.pi: 2})
result = slide.value
print(f"time {result:.8f}")

figure = ex.plot(slide)
figure.axes[0].invert_yaxis()
figure.savefig("brachistochrone.png")
