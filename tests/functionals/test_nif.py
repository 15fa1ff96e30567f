import io

import pytest
import sympy as sp
import torch
from torch import nn

import extremal as ex
from extremal.functionals.linearised import AtPoints, at_points
from extremal.training.functional_terms import tabulate

x = sp.Symbol("x")
u, s = sp.Function("u")(x), sp.Function("s")(x)
DOMAIN = ex.Interval(0, 1, 11)


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs)


@pytest.mark.parametrize("f", [sp.exp(x), sp.tanh(x), sp.sqrt(1 + x)])
def test_a_network_that_computes_a_formula_has_its_derivative(f):
    J = ex.SymbolicFunctional(x * s * u.diff(x) ** 2 + sp.sin(u) * s.diff(x), u, given=s)
    network = Apply(lambda z: z[:, 0] * z[:, 3] * z[:, 2] ** 2 + z[:, 1].sin() * z[:, 4])
    model, known = ex.NIF(J.signature, given_order=1, network=network), {s: sp.cos(x)}
    torch.testing.assert_close(model.derivative(f, DOMAIN, known), J.derivative(f, DOMAIN, known), rtol=1e-13, atol=0)
    torch.testing.assert_close(model(f, DOMAIN, known), J(f, DOMAIN, known), rtol=1e-13, atol=0)


def test_a_hook_on_a_layer_counts_with_and_without_gradients():
    model = ex.NIF(ex.Signature())
    model.network.layers[0].register_forward_hook(lambda layer, inputs, output: 2 * output)
    with torch.no_grad():
        plain = model.derivative(sp.exp(x), DOMAIN)
    torch.testing.assert_close(plain, model.derivative(sp.exp(x), DOMAIN))


def test_inputs_follow_the_signature_alone():
    signature = ex.Signature(("x", "y"), "u", "s")
    assert [signature.describe(f) for f in ex.NIF(signature).features] == ["x", "y", "u", "u_x", "u_y", "s"]
    assert [signature.describe(f) for f in ex.NIF(signature, order=0).features] == ["x", "y", "u", "s"]


@pytest.mark.parametrize(
    ("dim", "fields", "order", "activation", "hidden"),
    [
        (1, "u", 1, nn.SiLU, (5, 3)),
        (1, "u", 0, nn.SiLU, (5, 3)),
        (1, "uv", 3, nn.SiLU, (3, 2, 5)),
        (2, "uv", 2, nn.GELU, (5, 3)),
        (3, "u", 1, nn.Tanh, (5,)),
        (1, "u", 1, nn.SiLU, ()),
    ],
)
@pytest.mark.parametrize("derivative", [True, False])
def test_streams_and_per_point_copies_match_a_plain_jacobian(dim, fields, order, activation, hidden, derivative):
    box, signature = ex.Box([(0, 1)] * dim, n=2), ex.Signature(tuple("xyz"[:dim]), tuple(fields), "s")
    *f, source = (ex.Sinusoids(3).sample(box, 2, seed) for seed in range(len(fields) + 1))
    model = ex.NIF(signature, order=order, given_order=1, hidden=hidden, activation=activation)
    for buffer in (*model.input_scaling.buffers(), *model.output_scaling.buffers()):
        buffer.uniform_(0.5, 2)
    jet = tabulate(model, ex.Dataset(f, box, given={"s": source}), model.derivative_features)

    outputs = [model.integrand(f, box, {"s": source}).reshape(1, -1)]
    outputs = torch.cat(outputs + [model.derivative(f, box, {"s": source}).flatten(0, 1).T] * derivative)
    rows = [
        torch.autograd.grad(y, list(model.parameters()), retain_graph=True, materialize_grads=True)
        for y in outputs.flatten()
    ]
    jacobian = torch.stack([torch.cat([g.flatten() for g in row]) for row in rows]).unflatten(0, outputs.shape)

    fast, generic = at_points(model, jet, derivative), AtPoints(model, jet, derivative)
    assert type(fast) is not AtPoints
    with torch.no_grad():
        for route in (fast, generic):
            torch.testing.assert_close(route.outputs(), outputs, rtol=1e-10, atol=1e-12)
            torch.testing.assert_close(route.jacobian(), jacobian, rtol=1e-10, atol=1e-12)
        if derivative:  # with no gradient wanted, the public call takes the streams too
            torch.testing.assert_close(model.derivative(f, box, {"s": source}).flatten(0, 1).T, outputs[1:])
    seeds = torch.randn_like(outputs)
    for route in (fast, generic):
        gradients = torch.autograd.grad(route.outputs(), list(model.parameters()), seeds, materialize_grads=True)
        torch.testing.assert_close(torch.cat([g.flatten() for g in gradients]), torch.tensordot(seeds, jacobian))


def test_state_dict_and_pickle_carry_the_scaling():
    data = ex.generate(ex.SymbolicFunctional(100 * u**2, u), ex.Polynomials(3, scale=50), DOMAIN, n=20, seed=0)
    model, other, file = ex.NIF(data.signature), ex.NIF(data.signature), io.BytesIO()
    ex.fit(model, data, steps=2)
    other.load_state_dict(model.state_dict())
    torch.save(model, file)
    for copy in (other, torch.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert copy.fitted
        assert torch.equal(copy.derivative(data.f, DOMAIN), model.derivative(data.f, DOMAIN))


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1)), "ReLU.*smooth"),
        (nn.Sequential(nn.Linear(3, 4), nn.LeakyReLU(), nn.Linear(4, 1)), "LeakyReLU"),
        (nn.Sequential(nn.Linear(3, 4), nn.SELU(), nn.Linear(4, 1)), "smooth"),
        (nn.Sequential(nn.Linear(3, 4), nn.PReLU(), nn.Linear(4, 1)), "smooth"),
        (Apply(lambda z: z.relu().sum(1)), "ReLU"),
        (Apply(lambda z: z.abs().sum(1)), "Abs"),
        (nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 1)), "other points"),
        (nn.Sequential(nn.Linear(3, 40), nn.Dropout(), nn.Linear(40, 1)), "dropout"),
        (nn.Linear(2, 1), r"\(points, 3\)"),
        (nn.Linear(3, 2), "one number"),
        (torch.sin, "torch.nn.Module"),
    ],
)
def test_unfit_networks_are_refused(network, message):
    with pytest.raises(ex.ExtremalError, match=message):
        ex.NIF(ex.Signature(), network=network)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activation": nn.ReLU}, "ReLU"),
        ({"activation": "gelu"}, "torch.nn.GELU"),
        ({"activation": torch.tanh}, "torch.nn.GELU"),
        ({"dtype": "float32"}, "torch.float32"),
        ({"hidden": 16}, "widths"),
        ({"order": -1}, "order"),
        ({"network": nn.Linear(3, 1), "hidden": (4,)}, "not both"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ex.ExtremalError, match=message):
        ex.NIF(ex.Signature(), **options)


@pytest.mark.parametrize("activation", [nn.SiLU, nn.GELU, nn.Tanh])
def test_the_derivative_in_inference_mode(activation):
    model = ex.NIF(ex.Signature(), activation=activation)
    with torch.inference_mode():
        plain = model.derivative(sp.exp(x), DOMAIN)
    torch.testing.assert_close(plain, model.derivative(sp.exp(x), DOMAIN))


def test_a_density_that_works_in_place_leaves_the_domain_alone():
    class Shifted(ex.PointwiseFunctional):
        def density(self, x, u):
            return x.sub_(0.5) * u

    J, line = Shifted(ex.Signature(), ex.Signature().features(0)), ex.Interval(0, 1, 9, rule="gauss")
    j = J.on(line)
    assert [float(J(1, line)), float(J(1, line)), j([1] * 9), j([1] * 9)] == pytest.approx([0] * 4)
