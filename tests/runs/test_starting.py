"""What each command imports, and what it does to its process to start sooner."""

import gc
import json
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

from torchtopics import load
from torchtopics.cli import process, sources

SCRIPT = """
import json, sys
from torchtopics.cli import main, options
reads, read = [], options.read_corpus
options.read_corpus = lambda arguments: reads.append(1) or read(arguments)
main()
print(json.dumps({"reads": len(reads), "modules": list(sys.modules)}))
"""
forks = pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="only Linux forks")


def alone(*argv):
    """Run a command as its own process."""
    ran = subprocess.run([sys.executable, "-c", SCRIPT, *map(str, argv)], capture_output=True, text=True)
    *printed, facts = ran.stdout.splitlines(keepends=True)
    return SimpleNamespace(out="".join(printed), err=ran.stderr, exit=ran.returncode, **json.loads(facts))


@forks
def test_training_reads_in_another_process_to_the_same_model_and_imports_only_what_it_uses(flags, unbroken, tmp_path):
    ran = alone("train", *flags, "--out", tmp_path)
    assert (ran.exit, ran.reads, ran.err.count("400 documents")) == (0, 0, 1)
    np.testing.assert_array_equal(load(tmp_path).components_, load(unbroken).components_)
    unused = {"scipy.stats", "sklearn.manifold", "matplotlib", "statsmodels", "jsonargparse", "torch._dynamo", "sympy"}
    assert "torch" in ran.modules and not unused & set(ran.modules)


def test_topics_are_printed_with_numpy_alone(unbroken):
    ran = alone("topics", unbroken, "--by", "frex")
    assert [line.split("  ")[-1].split(", ") for line in ran.out.splitlines()[1:]] == load(unbroken).top_words(
        10, "frex"
    )
    assert "numpy" in ran.modules and not {"torch", "scipy", "pandas", "pyarrow", "numba", "sklearn"} & set(ran.modules)


def test_an_error_is_the_exit_status(tmp_path):
    ran = alone("topics", tmp_path)
    assert ran.exit == 1 and "holds no model.json" in ran.err and "torch" not in ran.modules


def test_a_program_that_calls_the_command_keeps_its_process(unbroken):
    assert gc.isenabled() and not gc.get_freeze_count() and not process.can_fork()


@forks
def test_forked_work_gives_its_result_or_none_and_is_not_left_running(capfd):
    with process.forked(os.getpid) as result:
        assert result() not in (None, os.getpid())
    for failing in (lambda: 1 / 0), (lambda: ["a" * 100_000, lambda: "no pickle"]), sys.exit:
        with process.forked(failing) as result:
            assert result() is None
    reader, writer = os.pipe()
    with process.forked(lambda: (os.write(writer, b"."), time.sleep(600))):
        os.close(writer)
        assert os.read(reader, 1) == b"."
    assert os.read(reader, 1) == b"" and capfd.readouterr() == ("", "")
    os.close(reader)


def test_a_module_that_is_put_off_loads_when_it_is_used(tmp_path, monkeypatch):
    (tmp_path / "costly.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(process, "_owned", True)
    with process.put_off("costly"):
        import costly

        assert "ANSWER" not in vars(costly)
    assert "costly" not in sys.modules
    with process.put_off("costly"):
        from costly import ANSWER
    assert ANSWER == sys.modules.pop("costly").ANSWER == 42


def test_only_plain_files_have_a_size(data):
    assert sources.file_bytes([str(data), str(data)]) == 2 * data.stat().st_size
    for other in None, "-", "/dev/stdin", "missing", str(data.parent), str(data.parent / "*"), [str(data), "-"]:
        assert sources.file_bytes(other) == float("inf")
