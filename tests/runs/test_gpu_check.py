"""`make gpu-check` runs on a machine with only the package's dependencies and pytest."""

import ast
from pathlib import Path
from types import SimpleNamespace

TESTS = Path(__file__).parents[1]
OPTIONAL = {"arviz", "docx", "gensim", "h5py", "openpyxl", "playwright", "polars", "pyLDAvis", "pypdf", "triton"}


def test_what_it_collects_imports_no_optional_package(request):
    conftest = request.config.pluginmanager.get_plugin(str(TESTS / "conftest.py"))
    config = SimpleNamespace(option=SimpleNamespace(markexpr="gpu"))
    paths = [path for path in TESTS.rglob("*test*.py") if not conftest.pytest_ignore_collect(path, config)]
    assert {TESTS / "gpu/test_steps.py", TESTS / "bayes/test_exactness.py"} < set(paths)
    for path in [*paths, TESTS.parent / "benchmarks/gpu.py"]:
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module]
                assert not OPTIONAL & {name.partition(".")[0] for name in names}, path
