import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path

import torchtopics

ROOT = Path(torchtopics.__file__).parent
LAYERS = [
    {"cli"},
    {"__init__", "estimators"},
    {"report"},
    {"evaluation", "analysis"},
    {"posterior", "embedding"},
    {"saving", "checkpoints"},
    {"fitted", "storage"},
    {"inference"},
    {"models"},
    {"ops", "data"},
    {"text"},
    {"formats"},
    {"errors", "figures"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.rglob("*.py")}


def imported(path):
    """The modules of the package that a file imports, at its top or anywhere else."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            package = path.relative_to(ROOT.parent).parts[: -node.level] if node.level else ()
            names = [".".join(filter(None, [*package, node.module, alias.name])) for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for top, *parts in (name.split(".") for name in names):
            if top == "torchtopics":
                guesses = [parts, [*parts, "__init__"], parts[:-1], [*parts[:-1], "__init__"]]
                yield next(name for name in map(".".join, guesses) if name in MODULES)


def test_imports_point_down_and_make_no_circle():
    graph = {name: set(imported(path)) for name, path in MODULES.items()}
    assert "ops.__init__" in graph["models.base"]
    edges = {(name, other) for name, others in graph.items() for other in others}
    assert not [edge for edge in edges if DEPTH[edge[1].split(".")[0]] < DEPTH[edge[0].split(".")[0]]]
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_an_estimator_has_one_line_of_ancestors():
    for name in torchtopics.MODELS.values():
        ours = [kind for kind in getattr(torchtopics, name).__mro__ if kind.__module__.startswith("torchtopics")]
        assert len(ours) <= 4 and all(kind.__bases__ == (parent,) for kind, parent in pairwise(ours))


def test_help_imports_nothing_heavy():
    script = """
import contextlib, sys
from torchtopics.cli import main
with contextlib.suppress(SystemExit):
    main(["train", "--help"])
print(sorted({"torch", "numpy", "pandas", "sklearn"} & set(sys.modules)))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--topics" in output and output.endswith("[]\n")


def test_kernels_compile_where_no_folder_is_writable(monkeypatch):
    from numba.core.caching import CacheImpl

    from torchtopics.ops.threads import kernel

    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert kernel(lambda x: x + 1)(2) == 3
