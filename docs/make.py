"""Writes the API reference from the docstrings, and the tutorial's pictures from its own code."""

import ast
import contextlib
import inspect
import re
import shutil
import tempfile
import textwrap
from itertools import pairwise
from pathlib import Path

import extremal as ex

DOCS = Path(__file__).resolve().parent
SECTIONS = {
    "Functionals": "Functional SymbolicFunctional NIF OperatorFunctional PointwiseFunctional Signature",
    "Writing an integrand": """grad div curl laplacian convolve Gaussian TopHat Shift FourierSymbol learned_kernel parse
        to_text""",
    "Domains": "Domain Interval Box Grid Quadrature Mesh",
    "Functions": """Field Sampled Scalars Family Polynomials Sinusoids Chebyshev Fourier GaussianRandomField Bumps
        RandomExpression""",
    "Data and files": "generate Dataset OperatorDataset save load read_array export_result",
    "Training": "fit evaluate distill Physics GaussNewton Adam LBFGS LeastSquares Report Errors",
    "Solving": "minimize Solution Spectral Splines Elements flow Flow plot",
    "Errors and warnings": "ExtremalError ConvergenceError DeltaWarning RangeWarning AmbiguityWarning",
}
MEMBERS = {
    "Functional": "forward integrand derivative hessian_product on orders trained_on",
    "SymbolicFunctional": """from_text text expression fields given params euler_lagrange boundary_terms
        natural_conditions derivative""",
    "NIF": "inputs params",
    "PointwiseFunctional": "density",
    "Signature": "features",
    "Field": "__call__ __getitem__",
    "Sampled": "values uncertainty",
    "Family": "sample shifted scaled positive normalized with_boundary",
    "Dataset": "from_trajectory signature f given domain labels split read",
    "OperatorDataset": "split read",
    "Physics": "inputs",
    "Report": "errors best",
    "Solution": "__call__ kind",
    "Flow": "__call__",
    "Operator": "forward derivative encode decode",
}
RECORDS = ("Report", "Errors", "Solution", "Flow")
UNBUILT = (*RECORDS, "Functional", "Domain", "Field", "Family", "Operator")
"""Classes that a user gets or extends, and never calls."""


def parameters(function):
    """Without types, which the docstrings put in words."""
    words = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in (word[0] for word in words):
            words.append("*")
        words += [str(each.replace(annotation=each.empty))] * (each.name != "self")
    return f"({', '.join(words)})"


def prose(item):
    """An indented block, such as `Args:`, becomes a list."""
    text = re.sub(r"\n {8}", " ", inspect.getdoc(item))
    return re.sub(r"\n {4}(\w+):", r"\n- `\1`:", re.sub(r"\n(\w+:)\n", r"\n\1\n\n", text))


def attributes(cls):
    """The fields of a record, each with the string that follows it."""
    body = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0].body
    for node, after in pairwise([*body, None]):
        if isinstance(node, ast.AnnAssign):
            yield f"- `.{node.target.id}`" + (f": {after.value.value}" if isinstance(after, ast.Expr) else "")


def entry(prefix, name, item):
    plain = name in UNBUILT or (inspect.isclass(item) and issubclass(item, Exception | ex.symbolic.kernels.Kernel))
    call = "" if plain else parameters(item.__init__ if inspect.isclass(item) else item)
    lines = list(attributes(item)) if name in RECORDS else []
    for word in MEMBERS.get(name, "").split():
        member = getattr(item, word)
        head = {"forward": "", "__call__": ""}.get(word, f".{word}") + (parameters(member) if callable(member) else "")
        lines.append(f"- `{'[index]' if word == '__getitem__' else head}`: {' '.join(prose(member).split())}")
    return "\n\n".join(filter(None, [f"### `{prefix}.{name}{call}`", prose(item), "\n".join(lines)]))


def reference():
    parts = [
        "# API reference",
        "`python docs/make.py` writes this page from the docstrings. What it does not list is internal.",
    ]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *(entry("ex", name, getattr(ex, name)) for name in names.split())]
    for package in (ex.operators, ex.problems, ex.interop, ex.testing):
        prefix = package.__name__.replace("extremal", "ex")
        parts += [f"## `{prefix}`", prose(package), *(entry(prefix, n, getattr(package, n)) for n in package.__all__)]
    return "\n\n".join(parts) + "\n"


def pictures():
    code = re.findall(r"```python\n(.*?)```", (DOCS / "tutorial.md").read_text(encoding="utf-8"), re.DOTALL)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(code), {})
        for picture in Path().glob("*.png"):
            shutil.copy(picture, DOCS / "pictures")


if __name__ == "__main__":
    (DOCS / "api.md").write_text(reference(), encoding="utf-8")
    pictures()
