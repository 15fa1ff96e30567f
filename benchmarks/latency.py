"""The wait for a first functional derivative, and the cost of a repeated call on one function at 64 points."""

import subprocess
import sys
import timeit

import torch

import extremal as ex

FIRST = """
import time
import sympy as sp, torch
started = time.perf_counter()
import extremal as ex
x = sp.Symbol("x")
u = sp.Function("u")(x)
J = ex.SymbolicFunctional(sp.sqrt(1 + u.diff(x) ** 2) + sp.cos(u), u)
J.euler_lagrange()
J.derivative(sp.sin(x), ex.Interval(0, 1))
print(time.perf_counter() - started)
"""
waits = sorted(float(subprocess.check_output([sys.executable, "-c", FIRST])) for _ in range(5))
print(f"import and the first FD, as a formula and as numbers: {waits[2]:.2f} s beyond SymPy and torch, median of five")

line = ex.Interval(0, 1, 64, rule="uniform")
x, weights = line.points[:, 0], line.weights
first, second = (ex.Sampled(torch.eye(64), line)(line, order)[..., 0].T.contiguous() for order in (1, 2))
u, model = x.sin() + 1, ex.NIF(ex.Signature()).requires_grad_(False)
shift, scale = model.input_scaling.shift, model.input_scaling.scale


def network(inputs):
    return model.network((inputs - shift) / scale)[:, 0] * scale[0] + shift[0]


def nested():
    inputs = torch.stack([x, u, first @ u], 1).requires_grad_()
    (slopes,) = torch.autograd.grad(network(inputs).sum(), inputs, create_graph=True)
    (bends,) = torch.autograd.grad(slopes[:, 2].sum(), inputs)
    return (slopes[:, 1] - bends[:, 0] - bends[:, 1] * inputs[:, 2] - bends[:, 2] * (second @ u)).detach()


def mobility():
    return -torch.exp(u) * ((first @ u) ** 2 / 2 + second @ u) + x * u**3


BY_HAND = {  # with each FD derived and simplified on paper
    "sqrt(1 + u'^2) + cos(u)": (
        lambda: weights @ (torch.sqrt(1 + (first @ u) ** 2) + torch.cos(u)),
        lambda: -torch.sin(u) - (second @ u) / (1 + (first @ u) ** 2) ** 1.5,
    ),
    "exp(u)*u'^2/2 + x*u^4/4": (lambda: weights @ (torch.exp(u) * (first @ u) ** 2 / 2 + x * u**4 / 4), mobility),
    "a NIF": (lambda: weights @ network(torch.stack([x, u, first @ u], 1)), nested),
}


def microseconds(function):
    return min(timeit.repeat(function, number=200, repeat=15)) / 200 * 1e6


for name, plain in BY_HAND.items():
    J = model if name == "a NIF" else ex.SymbolicFunctional.from_text(name)
    j = J.on(line)
    for label, theirs, ours, general in zip(("value", "FD"), plain, (j, j.derivative), (J, J.derivative), strict=True):
        torch.testing.assert_close(ours(u), theirs(), rtol=1e-4, atol=1e-6)  # our value takes a finer rule
        hand, mine = microseconds(theirs), microseconds(lambda ours=ours: ours(u))
        other = microseconds(lambda general=general: general(ex.Sampled(u, line), line))
        print(f"{name}, {label}: by hand {hand:.0f} µs; J.on takes {mine / hand:.1f} of that, J {other / hand:.1f}")
