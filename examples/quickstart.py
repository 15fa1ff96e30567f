"""Define Poisson's functional, learn it from labelled functions, and minimise the learned model."""

import sympy as sp

import extremal as ex

x = sp.Symbol("x")
u, s = sp.Function("u")(x), sp.Function("s")(x)
J = ex.SymbolicFunctional(u.diff(x) ** 2 / 2 - s * u, u, given=s)
print(J.euler_lagrange())  # {u(x): -s(x) - Derivative(u(x), (x, 2))}

domain = ex.Interval(-1, 1)
data = ex.generate(J, ex.Polynomials(20), domain, given={s: ex.Polynomials(8, scale=15)}, n=1100, seed=0)
train, test = data.split(0.9)
model = ex.NIF(train.signature)
ex.fit(model, train)
print(ex.evaluate(model, test))

best = ex.minimize(model, domain, given={s: sp.cos(x)}, boundary={-1: 0, 1: 0})
ex.plot(best).savefig("poisson.png")
