"""The package as a whole: its layers, its exports, and the code in its manual."""

import ast
import math
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import sympy as sp
import torch

import extremal as ex
from extremal.cli import main

ROOT = Path(__file__).parents[1]
SOURCE = Path(ex.__file__).parent


def code_blocks(path, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL)


def test_imports_run_down_the_layers_of_the_manual():
    table = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("## Layers")[1].split("##")[0]
    rows = [re.findall(r"`(\w+)`", line.split("|")[1]) for line in table.splitlines() if line.startswith("| `")]
    depth = {package: number for number, row in enumerate(rows) for package in row}
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        package = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("extremal."):
                other = node.module.split(".")[1]
                assert other == package or depth[other] > depth[package], f"{path} imports {other}"


def test_type_checkers_see_every_export():
    tree = ast.parse((SOURCE / "__init__.py").read_text(encoding="utf-8"))
    block = next(node for node in tree.body if isinstance(node, ast.If))
    assert sorted(alias.name for line in block.body for alias in line.names) == dir(ex)


def test_the_reference_is_up_to_date_and_the_manual_shows_every_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert text == runpy.run_path(str(ROOT / "docs/make.py"))["reference"](), "Run python docs/make.py"
    manual = " ".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md") if page.name != "api.md")
    for package in (ex, ex.operators, ex.problems, ex.interop, ex.testing):
        for name in package.__all__:
            assert re.search(rf"### `{package.__name__.replace('extremal', 'ex')}\.{name}\b", text), name
            assert re.search(rf"[`.]{name}\b", manual), name


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub("`[^`]*`", "", page.read_text("utf-8"))):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_a_first_derivative_does_not_wait_for_scipy():
    code = """
import sys, extremal as ex
ex.SymbolicFunctional.from_text("sqrt(1 + u'^2)").derivative(1, ex.Interval(0, 1))
assert not {"scipy.special", "scipy.fft", "scipy.linalg", "scipy.sparse", "matplotlib", "h5py"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_changes_no_global_state():
    code = """
import matplotlib, numpy, torch
def state():
    random = torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist()
    return random, torch.get_default_dtype(), torch.get_num_threads(), numpy.geterr(), repr(matplotlib.rcParams.copy())
before = state()
from extremal import *
assert state() == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("page", [p for p in sorted(ROOT.glob("docs/*.md")) if code_blocks(p)], ids=lambda p: p.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for extra in re.findall(r"extremal\[(pyscf|dftpy)\]", page.read_text(encoding="utf-8")):
        pytest.importorskip(extra)
    exec("\n".join(code_blocks(page)), {"__name__": "page"})


def test_the_commands_of_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (block,) = code_blocks(ROOT / "docs/command.md", "sh")
    for line in block.splitlines():
        with pytest.raises(SystemExit, match=r"^0$"):
            main(shlex.split(line)[1:])


def test_quickstart(tmp_path, monkeypatch):
    script = ROOT / "examples/quickstart.py"
    assert code_blocks(ROOT / "README.md")[0] in script.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    best = runpy.run_path(str(script))["best"]
    points = torch.linspace(-1, 1, 41, dtype=torch.float64)
    torch.testing.assert_close(best(points)[:, 0], points.cos() - float(sp.cos(1)), rtol=0, atol=1e-5)
    assert (tmp_path / "poisson.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("beam", 80 * 2**4 / (8 * 2e4) + 90 * 2**3 / (3 * 2e4)),
        ("brachistochrone", math.pi),
        ("catenary", 1.0052665233),
        ("hamiltonian", -1 / 6),
        ("hydrogen", -0.5),
        ("minimal_surface", -math.log(math.cos(0.5))),
        ("phase_separation", 4 * math.sqrt(2) * 0.02 / 3),
    ],
)
def test_example(name, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(ROOT / f"examples/{name}.py"))["result"] == pytest.approx(
        expected, abs=1e-6 if name == "hamiltonian" else 1e-8
    )
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "bound"),
    [
        ("physics_informed", 2e-4),
        ("boundary_to_interior", 2e-5),
        ("navier_stokes", 0.45),
        ("super_resolution", 0.97),
        ("kinetic_energy", 0.3),
        ("hard_rods", 1e-3),
    ],
)
def test_learning_example(name, bound, tmp_path, monkeypatch):
    """The longer ones with a twentieth of their effort."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, "0.05"])
    assert runpy.run_path(str(ROOT / f"examples/{name}.py"))["result"] < bound
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
