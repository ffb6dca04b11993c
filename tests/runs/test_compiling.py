import importlib
import shutil
import sys
from pathlib import Path

import numba

from torchtopics import LDA
from torchtopics.ops import cpu, threads, warming

KERNEL = """
from torchtopics.ops.threads import kernel
from constants import STEP

@kernel
def stepped(x):
    return x + STEP
"""


def test_cached_machine_code_is_dropped_when_another_file_of_the_operations_changes(tmp_path, monkeypatch):
    package = shutil.copytree(Path(threads.__file__).parent, tmp_path / "ops", ignore=shutil.ignore_patterns("__*"))
    (package / "adding.py").write_text(KERNEL)
    monkeypatch.syspath_prepend(package)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(threads, "files", lambda name: package)
    monkeypatch.setattr(threads, "_source_digest", threads._source_digest.__wrapped__)

    def run(step):
        (package / "constants.py").write_text(f"STEP = {step}")
        importlib.invalidate_caches()
        stepped = importlib.import_module("adding").stepped
        result = threads.awaits_caching(stepped), stepped(1), len(stepped.stats.cache_hits)
        del sys.modules["adding"], sys.modules["constants"]
        return result

    assert [run(1), run(1), run(2)] == [(True, 2, 0), (False, 2, 1), (True, 3, 0)]


def test_warming_compiles_just_what_a_fit_calls(corpus, monkeypatch):
    calls, launch = set(), cpu.launch

    def noted(kernel, work, *arguments, **options):
        calls.add((kernel.__name__, *map(numba.typeof, arguments)))
        launch(kernel, work, *arguments, **options)

    monkeypatch.setattr(cpu, "launch", noted)
    warming.compile_step()
    warming.compile_gradients()
    warmed = calls.copy()
    calls.clear()
    LDA(4, effort=0.3, random_state=0, device="cpu").fit_transform(corpus.counts)
    assert calls == warmed and not warming.is_due("cpu")
