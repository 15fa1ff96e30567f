import math

import numpy as np
import pytest
import sympy as sp
import torch
from torch.utils.data import DataLoader

import extremal as ex

x = sp.Symbol("x")
u, v, s = (sp.Function(name)(x) for name in "uvs")
DOMAIN = ex.Interval(0, 1, 11)
J = ex.SymbolicFunctional(u.diff(x) ** 2 / 2 - s * u, u, given=s)


def poisson(n, domain=DOMAIN):
    return ex.generate(J, ex.Sinusoids(3), domain, given={s: ex.Polynomials(3)}, n=n, seed=4)


def test_labels_across_chunks():
    domain = ex.Interval(0, 1, 301)
    data = poisson(700, domain)
    assert len(list(data.chunks())) > 2
    f, source = data.f, data.given["s"](domain)
    integrand = (f(domain, 1) ** 2 / 2 - source * f(domain))[..., 0]
    torch.testing.assert_close(data.integrand, integrand)
    torch.testing.assert_close(data.value, integrand @ domain.weights)
    torch.testing.assert_close(data.derivative, -f(domain, 2) - source)
    torch.testing.assert_close(poisson(5, domain).derivative, data.derivative[:5], rtol=1e-14, atol=1e-14)


def test_each_function_has_its_own_random_numbers():
    K, family = ex.SymbolicFunctional(u * v * s, [u, v], given=s), ex.Polynomials(1)
    data = ex.generate(K, family, DOMAIN, given={s: family}, n=2000, seed=0)
    values = torch.cat([data.f([0]), data.given["s"]([0])], -1)[:, 0]
    torch.testing.assert_close(values.T.corrcoef(), torch.eye(3).double(), rtol=0, atol=0.07)


def test_one_family_per_field_and_a_shared_given():
    K = ex.SymbolicFunctional(s * u * sp.log(v), [u, v], given=s)
    data = ex.generate(K, [ex.Sinusoids(2), ex.Polynomials(2).shifted(3)], DOMAIN, given={s: 2 * x}, n=6, seed=0)[2:5]
    torch.testing.assert_close(data.derivative[..., 0], 2 * DOMAIN.points.T * data.f(DOMAIN)[..., 1].log())


@pytest.mark.parametrize("seed", [None, 3])
def test_split_keeps_functions_with_their_labels(seed):
    data = poisson(10)
    train, test = data.split(0.7, seed=seed)
    assert (len(train), len(test)) == (7, 3)
    assert sorted(torch.cat([train.value, test.value])) == sorted(data.value)
    assert torch.equal(train.value, data.value[:7]) == (seed is None)
    torch.testing.assert_close(J(test.f, DOMAIN, test.given), test.value)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "multiprocessing_context": "spawn"}])
def test_data_loader(options):
    data, seen = poisson(7), []
    for batch in DataLoader(data, batch_size=3, shuffle=True, **options):
        part = data[batch["index"]]
        torch.testing.assert_close(J.derivative(part.f, part.domain, part.given), batch["derivative"])
        torch.testing.assert_close(part.f(DOMAIN), batch["f"])
        torch.testing.assert_close(part.given["s"](DOMAIN), batch["given"]["s"])
        seen += batch["index"].tolist()
    assert sorted(seen) == list(range(7))
    assert [item["value"] for item in data] == list(data.value)


def test_own_labels_in_any_accepted_shape():
    box = ex.Box([(0, 1), (0, 1)], n=(3, 5))
    f, label = ex.Polynomials(2).sample(box, 2, seed=0), np.arange(30).reshape(2, 3, 5)
    for form in (label, np.asfortranarray(label), label.tolist(), label.reshape(2, 15), label[..., None]):
        data = ex.Dataset(f, box, derivative=form, integrand=form, value=[0.1, 0.2])
        assert data.derivative.shape == (2, 15, 1)
        assert data.derivative.flatten().tolist() == data.integrand.flatten().tolist() == list(range(30))
        assert data.value.tolist() == [0.1, 0.2]
    assert data.signature == ex.Signature(("x", "y"), ("u",))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: ex.Dataset(f, DOMAIN, derivative=np.zeros((11, 2))), r"shape \(11, 2\).*need \(2, 11, 1\)"),
        (lambda f: ex.Dataset(f, DOMAIN, value=[1, math.nan]), r"value label holds NaN.*sample 1"),
        (lambda f: ex.generate(J, ex.Sinusoids(2), DOMAIN, n=2, seed=0), "s is missing"),
        (lambda f: ex.generate(J, ex.Sinusoids, DOMAIN, n=2, seed=0), "ex.Polynomials"),
        (lambda f: ex.generate(u, ex.Sinusoids(2), DOMAIN, n=2, seed=0), "SymbolicFunctional"),
        (lambda f: poisson(0), "n must be"),
        (lambda f: poisson(3).split(0.95), "empty"),
        (lambda f: poisson(3)[5:], "none of the 3"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call(ex.Polynomials(2).sample(DOMAIN, 2, seed=0))


def test_leaving_the_domain_points_to_a_family_that_works():
    K = ex.SymbolicFunctional(sp.sqrt(u), u)
    with pytest.raises(ex.ExtremalError, match=r"u = -.*positive family ex.Chebyshev\(8\).positive\(\)"):
        ex.generate(K, ex.Polynomials(5), DOMAIN, n=9, seed=0)
    assert ex.generate(K, ex.Chebyshev(8).positive(), DOMAIN, n=900, seed=0).value.min() > 0
