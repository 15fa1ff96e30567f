"""Symbolic work, and the calls of a functional."""

import numpy as np
import sympy as sp
import torch
from scipy.fft import irfft, next_fast_len, rfft
from sympy.calculus.euler import euler_equations
from sympy.core.cache import clear_cache

import extremal as ex
from extremal.symbolic.euler import euler_operator
from suite.harness import case
from suite.setups import DTYPES, LINE, PROBLEMS, ROD, lambdified, text, torus, x, y

NUMPY = "`lambdify`, on our inputs"


def anew(function):
    return lambda: (clear_cache(), euler_operator.cache_clear(), function())


def chain(count):
    fields = [sp.Function(f"u{n}")(x, y) for n in range(count)]
    pairs = zip(fields, fields[1:] + fields[:1], strict=True)
    return sum(sp.exp(b) * sp.sqrt(1 + ex.grad(a).dot(ex.grad(a))) + ex.div([a, b]) ** 2 for a, b in pairs), fields


@case("`euler_lagrange`", 1, 10, "fields", floor="`euler_equations`")
def derive(count):
    integrand, fields = chain(count)
    ours = anew(lambda: ex.SymbolicFunctional(integrand, fields).euler_lagrange())
    return ours, anew(lambda: euler_equations(integrand, fields, [x, y]))


@case("`boundary_terms`", 1, 10, "fields", floor="`diff` in each slope")
def boundary(count):
    integrand, fields = chain(count)
    ours = anew(lambda: ex.SymbolicFunctional(integrand, fields).boundary_terms())
    return ours, anew(lambda: [integrand.diff(field.diff(axis)) for field in fields for axis in (x, y)])


@case("`parse` and `to_text`", 3, 300, "terms", floor="`sympify` and `str`")
def parse(count):
    words = " + ".join(f"sin({n}*x)*y^{n % 7}/(1 + x^2)" for n in range(1, count + 1))
    return anew(lambda: ex.to_text(ex.parse(words, [x, y]))), anew(lambda: str(sp.sympify(words)))


def by_numpy(J, expressions, f, domain):
    """The formulas on NumPy arrays. Their inputs come from the library, so the two sides differ in the rest alone."""
    function, atoms = lambdified(expressions)

    def column(atom, jets):
        if atom.is_Symbol:
            return domain.points.numpy()[:, J.fields[0].args.index(atom)]
        field, variables = (atom.expr, atom.variables) if atom.is_Derivative else (atom, ())
        if (orders := tuple(map(variables.count, field.args))) not in jets:
            jets[orders] = f(domain, orders).numpy()
        return jets[orders][..., J.fields.index(field)]

    def call():
        jets = {}
        return function(*(column(atom, jets) for atom in atoms))

    return call


def batch(J, domain, family, points):
    return ex.Dataset(
        [family.sample(domain, max(1, points // len(domain)), seed) for seed in range(len(J.fields))], domain
    ).f


@case("value, {}", 2000, 2_000_000, "points", floor=NUMPY, agree=1e-12, each=PROBLEMS)
def value(J, domain, family, points):
    f = batch(J, domain, family, points)
    plain = by_numpy(J, [J.expression], f, domain)
    return lambda: J(f, domain), lambda: (plain()[0] * domain.weights.numpy()).sum(1)


@case("`derivative`, {}", 2000, 2_000_000, "points", floor=NUMPY, agree=1e-11, each=PROBLEMS)
def derivative(J, domain, family, points):
    f = batch(J, domain, family, points)
    plain = by_numpy(J, J.euler_lagrange().values(), f, domain)
    return lambda: J.derivative(f, domain), lambda: np.stack(plain(), -1)


@case("`generate`, {}", 10_000, 2_000_000, "points", floor=NUMPY, each=PROBLEMS)
def generate(J, domain, family, points):
    f = batch(J, domain, family, points)
    plain = by_numpy(J, [J.expression, *J.euler_lagrange().values()], f, domain)
    return lambda: ex.generate(J, family, domain, n=len(f), seed=1), plain


@case("`hessian_product`", 3, 3000, "functions", floor=NUMPY, agree=1e-11)
def hessian(n):
    (J, domain, family), t, v = ROD, sp.Symbol("t"), sp.Function("v")(x)
    (u, slope), (f, g) = *J.euler_lagrange().items(), (family.sample(domain, n, seed) for seed in (0, 1))
    second = slope.subs(u, u + t * v).doit().diff(t).subs(t, 0)
    plain = by_numpy(ex.SymbolicFunctional(u * v, [u, v]), [second], ex.Dataset([f, g], domain).f, domain)
    return lambda: J.hessian_product(f, g, domain), lambda: plain()[0]


def nested(network, f, graph, dtype):
    """The FD of a network of x, u and u', as a torch user writes it."""
    value, slope, bend = (f(LINE, order).to(dtype) for order in range(3))
    inputs = torch.cat([LINE.points.to(dtype).expand(len(f), -1, -1), value, slope], -1).requires_grad_()
    (first,) = torch.autograd.grad(network(inputs).sum(), inputs, create_graph=True)
    (second,) = torch.autograd.grad(first[..., 2].sum(), inputs, create_graph=graph)
    return first[..., 1:2] - second[..., :1] - second[..., 1:2] * slope - second[..., 2:] * bend


@case("NIF `derivative`, {}", 3, 3000, "functions", peer="nested autograd", agree=1e-5, each=DTYPES)
def learned(dtype, n):
    model, f = ex.NIF(ex.Signature(), hidden=(37, 29), dtype=dtype).requires_grad_(False), ROD[2].sample(LINE, n, 0)
    return lambda: model.derivative(f, LINE), lambda: nested(model.network, f, False, dtype)


@case("NIF in your own loop, {}", 3, 3000, "functions", floor="nested autograd", each=DTYPES)
def own_loop(dtype, n):
    model, f = ex.NIF(ex.Signature(), hidden=(37, 29), dtype=dtype), ROD[2].sample(LINE, n, 0)
    return (
        lambda: model.derivative(f, LINE).square().mean().backward(),
        lambda: nested(model.network, f, True, dtype).square().mean().backward(),
    )


@case("hybrid `derivative`", 3, 3000, "functions", floor="nested autograd", agree=1e-11)
def hybrid(n):
    J, f = text("cos(x)*u^2*F(u, u'^2)", networks=["F"]).requires_grad_(False), ROD[2].sample(LINE, n, 0)

    def network(inputs):
        x, u, p = inputs.unbind(-1)
        return x.cos() * u**2 * J.networks["F"].network(torch.stack([u, p**2], -1))[..., 0]

    return lambda: J.derivative(f, LINE), lambda: nested(network, f, False, torch.float64)


@case("convolution's FD, periodic 3-D", 2000, 2_000_000, "points", floor="two FFTs each way", agree=1e-11)
def periodic(points):
    J, cell = text("cos(convolve(Gaussian(0.4), u))", coordinates="x, y, z"), torus(points, 3)
    values, k = torch.randn(cell.shape).double(), torch.fft.fftfreq(cell.shape[0], 1 / cell.shape[0]).double().round()
    factor = (-0.08 * (k[:, None, None] ** 2 + k[:, None] ** 2 + k[: len(k) // 2 + 1] ** 2)).exp()

    def blur(values):
        return torch.fft.irfftn(torch.fft.rfftn(values) * factor, cell.shape)

    return lambda: J.derivative(ex.Sampled(values, cell), cell), lambda: blur(-blur(values).sin())


@case("convolution's FD, between walls", 301, 300_001, "points", floor="two padded FFTs each way", agree=1e-2)
def walls(points):
    J, line = text("cos(convolve(exp(-9*abs(x)), u))"), ex.Interval(0, 1, points, rule="uniform")
    values, kernel = line.points[:, 0].sin().numpy(), np.exp(-9 * abs(np.linspace(-1, 1, 2 * points - 1)))

    factor = rfft(kernel, size := next_fast_len(2 * points, real=True))

    def blur(values):
        return irfft(rfft(values * line.weights.numpy(), size) * factor, size)[points - 1 : 2 * points - 1]

    return lambda: J.derivative(ex.Sampled(values, line), line), lambda: blur(-np.sin(blur(values)))
