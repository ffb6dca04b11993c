import ast
import subprocess
import sys
from pathlib import Path

import torchtopics

ROOT = Path(torchtopics.__file__).parent
LAYERS = [
    {"cli"},
    {"estimators", "storage", "checkpoints"},
    {"report", "evaluation", "analysis"},
    {"inference"},
    {"models"},
    {"ops", "data", "text", "formats"},
    {"errors"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imported(path):
    """The parts of the package that a file imports. Its front door counts as the estimators."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            package = path.relative_to(ROOT.parent).parts[: -node.level] if node.level else ()
            names = [".".join(filter(None, [*package, node.module, alias.name])) for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for top, part, *_ in (f"{name}.".split(".") for name in names):
            if top == "torchtopics":
                yield part if part in DEPTH else "estimators"


def test_imports_point_down():
    files = {path: path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")}
    edges = {(own, part) for path, own in files.items() if own != "__init__" for part in imported(path)}
    assert ("models", "ops") in edges
    assert not [(own, part) for own, part in edges if DEPTH[part] < DEPTH[own]]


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
