"""A DeepONet learns to solve `-u'' + u^3 = 30 f` for every cubic f, from the functional alone and without labels."""

import sympy as sp
import torch

import extremal as ex

x = sp.Symbol("x")
u, f = sp.Function("u")(x), sp.Function("f")(x)
energy = ex.SymbolicFunctional(u.diff(x) ** 2 / 2 + u**4 / 4 - 30 * f * u, u, given=f)
line, sensors, cubics = ex.Interval(0, 1, 100), torch.linspace(0, 1, 10), ex.Polynomials(4)

torch.manual_seed(0)
operator = ex.operators.DeepONet(1, 1, 1, sensors=sensors, basis=32)
print(ex.fit(operator, ex.Physics(energy, line, given={f: cubics}, boundary={"all": 0})))

unseen = cubics.sample(line, n=4, seed=1)
solutions = ex.minimize(energy, line, given={f: unseen}, boundary={"all": 0})
exact, learned = torch.stack([each(line) for each in solutions]), operator(sensors, unseen(sensors), line).detach()
result = float((learned - exact).norm() / exact.norm())
print(f"error on unseen sources {result:.1e}")

figure = ex.plot(solutions)
figure.axes[0].plot(line.points[::5], learned[:, ::5, 0].T, "k.")
figure.axes[0].set_title(f"Minima (lines) and the DeepONet (dots): error {result:.0e}")
figure.savefig("physics_informed.png")
