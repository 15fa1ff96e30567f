"""Fitting functionals. A fit is timed over a fixed count of steps, with its preparation and its measurements."""

import torch

import extremal as ex
from suite.calculus import nested
from suite.harness import case
from suite.setups import DTYPES, FILM, GAS, LINE, ROD, data, text, torus

STEPS = 30
NEWTON = "the normal equations"
RING = text("u'^2/2 + cos(convolve(Gaussian(0.5), u))"), torus(47, 1), ex.Fourier(6)
MODELS = {
    "1-D": (ROD, ex.NIF),
    "1-D, float32": (ROD, lambda names: ex.NIF(names, dtype=torch.float32)),
    "2-D, two fields": (FILM, ex.NIF),
    "3-D, invariant": (GAS, lambda names: ex.NIF(names, symmetry="rotation")),
    "convex": (ROD, lambda names: ex.NIF(names, convex=True)),
    "hybrid": (ROD, lambda names: text("a*(1 + u^2)*F(u') - G(x*u)", params={"a": 1}, networks=["F", "G"])),
    "nonlocal": (RING, lambda names: ex.NIF(names, kernels=[ex.Gaussian(0.5)], symmetry="translation")),
    "learned kernel": (RING, lambda names: ex.NIF(names, kernels=[ex.learned_kernel(1.5)], symmetry="translation")),
}


def fitting(build, train, **options):
    def call():
        torch.manual_seed(0)
        report = ex.fit(build(train.signature), train, progress=False, tolerance=0, **options)
        assert report.steps == options["steps"], report

    return call


def normal_equations(weights, rows):
    """For each step, one product of a Jacobian with itself, and one Cholesky factor."""
    jacobian = torch.randn(rows, weights).double()
    return lambda: [torch.linalg.cholesky_ex(jacobian.T @ jacobian) for _ in range(STEPS)]


@case("Gauss-Newton, {}", 20_000, 1_000_000, "points", floor=NEWTON, each=MODELS)
def gauss_newton(problem, build, points):
    train = data(problem, points // len(problem[1]))
    weights = sum(weight.numel() for weight in build(train.signature).parameters())
    rows = round(2.5 * weights) * (1 + len(train.signature.fields))
    return fitting(build, train, steps=STEPS), normal_equations(weights, rows)


@case("Gauss-Newton, values alone", 100, 3000, "functions", floor="a backward pass and a product a step")
def values(n):
    whole, jacobian = data(ROD, n), torch.randn(min(n, 850) * len(LINE), 16).double()

    def plain():
        rows = jacobian.view(-1, len(LINE), 16)
        network, inputs = ex.NIF(ex.Signature()).network, jacobian[:, :3].contiguous()
        return [(network(inputs).sum().backward(), rows.mT @ rows) for _ in range(STEPS)]

    return fitting(ex.NIF, ex.Dataset(whole.f, LINE, value=whole.value), steps=STEPS), plain


def wide(dtype):
    return lambda names: ex.NIF(names, hidden=(53, 59, 61), activation=torch.nn.GELU, dtype=dtype)


def by_hand(dtype, train, points, steps, optimiser):
    def call():
        network = wide(dtype)(train.signature).network
        method, part = optimiser(weights := list(network.parameters())), train[: points // len(LINE)]

        def closure():
            method.zero_grad()
            (loss := (nested(network, part.f, True, dtype) - part.derivative).square().mean()).backward(inputs=weights)
            return loss

        for _ in range(steps):
            method.step(closure)

    return call


@case("Adam, {}", 970, 97_000, "points a step", peer="nested autograd", each=DTYPES)
def adam(dtype, points):
    train, steps = data(ROD, 1000), 100 if points < 1000 else 10
    ours = fitting(wide(dtype), train, method=ex.Adam(batch=points), steps=steps)
    return ours, by_hand(dtype, train, points, steps, lambda weights: torch.optim.Adam(weights, fused=True))


@case("L-BFGS", 970, 97_000, "points a step", peer="nested autograd")
def lbfgs(points):
    train, steps = data(ROD, 1000), 50 if points < 1000 else 5
    options = {"max_iter": steps, "max_eval": 26 * steps, "line_search_fn": "strong_wolfe", "tolerance_change": 0}
    ours = fitting(wide(torch.float64), train, method=ex.LBFGS(batch=points), steps=steps)
    return ours, by_hand(torch.float64, train, points, 1, lambda weights: torch.optim.LBFGS(weights, **options))


@case("`evaluate`", 10, 10_000, "functions", peer="nested autograd")
def evaluate(n):
    test, model = data(ROD, n), ex.NIF(ex.Signature())
    return lambda: ex.evaluate(model, test), lambda: nested(model.network, test.f, False, torch.float64).norm()


@case("`distill`", 30, 3000, "functions", floor="`euler_equations` of 15 terms, and one QR")
def distill(n):
    from suite.calculus import anew, euler_equations

    J = text("u'^2*(1 + u^2)/2 - u^3")
    train, (u,), table = data((J, *ROD[1:]), n), J.fields, torch.randn(n * len(LINE), 16).double()
    terms = sum(u**i * u.diff() ** j for i in range(5) for j in range(5 - i))
    return anew(lambda: ex.distill(train)), anew(lambda: (euler_equations(terms, u), torch.linalg.qr(table, "r")))


@case("`check_functional`", 2, 20, "examples", floor="its calls of the functional")
def check(count):
    J, rule = ROD[0], ex.Interval(0, 1, 24)

    def plain():
        for f in (ex.parse(f"exp(x/{n + 1})", J.fields) for n in range(count)):
            [J.integrand(f, rule) for _ in range(13)], [J.derivative(f, rule) for _ in range(9)]
            J.derivative(f, rule, method="autograd"), J.hessian_product(f, f, rule)

    return lambda: ex.testing.check_functional(J, max_examples=count), plain
