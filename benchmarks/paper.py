"""Table 1 and Figure 1 of "Neural Integral Functionals" (Hu et al.), beside the published figures."""

import argparse
import time
from itertools import product

import numpy as np
import sympy as sp
import torch
from matplotlib.figure import Figure
from setups import FAMILIES, paper_data, u, x

import extremal as ex

# For each model, FD loss and gradient input: the integrand, the integral and the FD, on polynomials and on sinusoids.
PUBLISHED = {
    "J0": {
        ("FNO", False, None): (1.270e-3, 4.896e-3, 2.451e-2, 5.197e-4, 4.946e-4, 6.062e-2),
        ("FNO", True, None): (6.943e-4, 4.563e-3, 7.775e-4, 1.498e-4, 5.620e-4, 1.582e-3),
        ("NIF", False, False): (6.605e-4, 4.773e-3, 8.169e-4, 1.948e-4, 5.123e-4, 9.270e-4),
        ("NIF", True, False): (3.845e-4, 4.455e-3, 2.963e-4, 1.473e-4, 4.896e-4, 3.060e-4),
        ("NIF", False, True): (1.141e-3, 5.266e-3, 7.852e-2, 7.151e-4, 6.052e-4, 3.728e-2),
        ("NIF", True, True): (1.117e-3, 4.910e-3, 6.333e-3, 4.135e-4, 5.757e-4, 1.939e-3),
    },
    "J1": {
        ("FNO", False, None): (9.974e-3, 2.092e-2, 1.223e1, 5.231e-3, 1.965e-3, 3.868),
        ("FNO", True, None): (2.555e-1, 5.754e-1, 6.587, 2.698e-1, 2.283e-1, 3.289),
        ("NIF", False, False): (6.182e-1, 6.030e-1, 3.536, 9.407e-1, 8.675e-1, 1.893),
        ("NIF", True, False): (6.759e-1, 6.361e-1, 2.081, 9.118e-1, 7.980e-1, 6.153e-1),
        ("NIF", False, True): (7.667e-3, 2.146e-2, 8.071e-1, 3.494e-3, 3.439e-3, 7.760e-2),
        ("NIF", True, True): (7.361e-3, 2.091e-2, 3.704e-2, 7.841e-4, 1.040e-3, 5.713e-3),
    },
}
POISSON = {
    "u1": ((x**2 - 1) * (0.8 * x**5 + 0.9 * x**4), {"NIF": 4.7e-3, "FNO": 0.15}),
    "u2": ((x**2 - 1) * (-0.8 * x**7 + x**2), {"NIF": 4.0e-3, "FNO": 0.12}),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=1, help="the count of runs to average the table over")
parser.add_argument("--steps", type=int, default=3000, help="of Adam, for each FNO")
parser.add_argument("--figure", default="paper.png", help="where to save Figure 1")
options = parser.parse_args()


def trained(kind, train, emphasis, seed, order=1, width=64):
    """With the paper's loss: plain mean squares, and the FD's times `emphasis`."""
    torch.manual_seed(seed)
    if kind == "NIF":
        model, steps = ex.NIF(train.signature, order=order), None
    else:
        model = ex.OperatorFunctional(ex.operators.FNO(1, 1, 1, modes=16, width=width), train.signature)
        steps = options.steps
    ex.fit(model, train, weights={"derivative": emphasis}, relative=False, steps=steps, seed=seed, progress=False)
    return model


def table_errors(functional, family, row, seed):
    """The paper's three, and the FD's on the middle four fifths, away from the boundary terms that an FNO's holds."""
    (kind, with_fd, with_slope), (train, test) = row, paper_data(functional, family, seed)
    model = trained(kind, train, float(with_fd), seed, order=int(bool(with_slope)))
    errors, inner = ex.evaluate(model, test), slice(26, -26)
    with torch.no_grad():
        gap = (model.derivative(test.f, test.domain) - test.derivative)[:, inner].norm() / test.derivative[
            :, inner
        ].norm()
    return errors.integrand, errors.value, errors.derivative, float(gap)


def table():
    print("Relative errors, with the published ones in brackets.\n")
    columns = [f"{family}: {label}" for family, label in product(FAMILIES, ("integrand", "integral", "FD", "inner FD"))]
    print("| | Model | FD loss | Slope |", " | ".join(columns), "|\n" + "|---" * 12 + "|")
    for functional, rows in PUBLISHED.items():
        for row, published in rows.items():
            cells = [functional, row[0], *({True: "yes", False: "no", None: ""}[flag] for flag in row[1:])]
            for family, theirs in zip(FAMILIES, (published[:3], published[3:]), strict=True):
                *ours, inner = np.mean(
                    [table_errors(functional, family, row, seed) for seed in range(options.seeds)], 0
                )
                cells += [*(f"{a:.1e} ({b:.1e})" for a, b in zip(ours, theirs, strict=True)), f"{inner:.1e}"]
            print("|", " | ".join(cells), "|", flush=True)


def figure():
    domain, picture = ex.Interval(-1, 1, 256), Figure(figsize=(10, 4), layout="constrained")
    for ax, (name, (exact, published)) in zip(picture.subplots(1, 2), POISSON.items(), strict=True):
        J = ex.SymbolicFunctional(u.diff(x) ** 2 / 2 + exact.diff(x, 2) * u, u)
        train, _ = ex.generate(J, ex.Polynomials(20, vanish=True), domain, n=1100, seed=0).split(0.9)
        points = domain.points[:, 0].numpy()
        truth, weights = sp.lambdify(x, exact)(points), domain.weights.numpy()
        ax.plot(points, truth, color="lightgrey", linewidth=6, label="exact")
        for kind, theirs in published.items():
            best = ex.minimize(trained(kind, train, 0.1, 0, width=32), domain, boundary={"all": 0}, strict=False)
            values = best(domain)[:, 0].numpy()
            error = np.sqrt(weights @ (values - truth) ** 2 / (weights @ truth**2))
            print(f"{name}, {kind}: {error:.1e} ({theirs:.1e}), {best.failure or best.kind}", flush=True)
            ax.plot(points, values, label=f"{kind}: {error:.1e}, published {theirs:.1e}")
        ax.set(xlabel="x", title=name)
        ax.legend()
    picture.savefig(options.figure)


start = time.perf_counter()
table()
print()
figure()
print(f"\n{(time.perf_counter() - start) / 60:.0f} minutes")
