"""Other machines, stood in for on this one: Windows' rules for files, a cluster's signals, limits and disks."""

import errno
import io
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io
import torch
import torch.distributed as dist

from torchtopics import Corpus, load
from torchtopics.cli import main, process
from torchtopics.cli.progress import Signals
from torchtopics.errors import InputError
from torchtopics.formats.files import scratch_beside
from torchtopics.formats.outputs import quoted
from torchtopics.inference import memory, ranks

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="stands in for other systems on Linux")


@pytest.fixture
def texts(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = np.array([f"слово{chr(1072 + v // 30)}{chr(1072 + v % 30)}" for v in range(120)])
    lines = (" ".join(words.repeat(row)) for row in corpus.counts[:120].toarray())
    Path("texts.txt").write_text("\n".join(lines), encoding="utf-8")
    return ["texts.txt", "--format", "lines", "--language", "none"]


@pytest.fixture
def moved_while_open(monkeypatch, tmp_path):
    """The files that were open or mapped as they, or a folder above them, were deleted, renamed or replaced."""
    found = []

    def open_files():
        for link in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                yield str(link.readlink())
        yield from (line[line.find("/") :] for line in Path("/proc/self/maps").read_text().splitlines())

    def watched(operation):
        def call(*paths, **options):
            base = Path(f"/proc/self/fd/{options['dir_fd']}" if options.get("dir_fd") else ".").resolve()
            held = [Path(name) for name in open_files() if name.startswith(str(tmp_path))]
            found.extend(one for one in held for path in paths if one.is_file() and one.is_relative_to(base / path))
            return operation(*paths, **options)

        return call

    for name in ("unlink", "remove", "rename", "replace"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    return found


@on_linux
def test_no_command_moves_an_open_file_or_fails_on_a_code_page(texts, corpus, moved_while_open, monkeypatch):
    scipy.io.mmwrite("counts.mtx", corpus.counts)
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    quick = "--effort 0.02 --device cpu"
    for command in (
        f"prepare {' '.join(texts)} --phrases --out store",
        "prepare counts.mtx --out counted",
        f"train store --topics 3 {quick} --out run",
        "train --resume --out run --effort 0.03",
        "embed run store --out embedded.parquet",
        "refine run --drop 0",
        "export run --out topics.xlsx",
        f"train store --model embedding --dimensions 4 {quick} --out vectors",
        "similar vectors --row 0",
    ):
        assert main(command.split()) == 0, command
    assert main(f"train store --topics 0 {quick} --out failed".split()) == 1
    assert moved_while_open == [] and not Path("failed").exists()
    console.seek(0)
    assert "слово".encode("ascii", "backslashreplace").decode() in console.read()
    with Path("open").open("w"):
        Path("open").unlink()
    assert len(moved_while_open) == 1


def test_paths_are_quoted_for_the_systems_shell(monkeypatch):
    paths = [Path(name) for name in (r"runs\a", "my runs", "R&D")]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        on_windows = list(map(quoted, paths))
        patch.setattr(sys, "platform", "linux")
        elsewhere = list(map(quoted, paths))
    assert on_windows == [r"runs\a", '"my runs"', '"R&D"'] and elsewhere == [r"'runs\a'", "'my runs'", "'R&D'"]


def test_a_mistyped_resume_trains_nothing(train, tmp_path):
    ended = train("--resume", "--out", "rnu")
    assert ended.status == 1 and "holds no run" in ended.err and not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["model.safetensors", "model.json"])
def test_a_run_with_an_empty_model_is_finished_again(train, unbroken, name):
    (Path(shutil.copytree(unbroken, "run")) / name).write_bytes(b"")
    assert train("--resume", "--out", "run", "--topics", 5).status == 1
    assert "finished again" in train("--resume", "--out", "run").err
    np.testing.assert_array_equal(load("run").components_, load(unbroken).components_)
    Path("run/embeddings.parquet").write_bytes(b"")
    assert "embeddings.parquet is empty" in train("--resume", "--out", "run").err


def test_an_empty_folder_is_filled_and_not_replaced(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = tmp_path.stat()
    assert main(["prepare", str(data), "--out", "."]) == 0
    assert os.path.samestat(before, tmp_path.stat()) and len(Corpus.read(".")) == 400 and not list(tmp_path.glob(".*"))


@on_linux
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_killed_prepare_leaves_no_copy(launch, texts, data, tmp_path, ending):
    argv = ["prepare", str(tmp_path / texts[0]), *texts[1:], "--out", str(tmp_path / "store")]
    (ended,) = launch("killed_prepare", argv, {"code": getattr(signal, ending)}).wait()
    assert ended.status == (-9 if ending == "SIGKILL" else 128 + getattr(signal, ending))
    assert bool(list(tmp_path.rglob("texts.arrow"))) == (ending == "SIGKILL")
    (users := tmp_path / ".store.original").mkdir()
    with scratch_beside(tmp_path / "store") as living:
        assert main(["prepare", str(data), "--out", "other"]) == 0
        assert living.exists()
    assert list(tmp_path.glob(".*")) == [users]


@on_linux
@pytest.mark.parametrize("ending", ["SIGHUP", "SIGUSR1"])
def test_a_schedulers_signal_leaves_a_checkpoint(launch, train, flags, tmp_path, ending):
    code, argv = getattr(signal, ending), ["train", *flags, "--out", str(tmp_path / "run")]
    assert launch("command", argv, {"signal_at": (9, code)}).wait()[0].status == 128 + code
    assert "Going on from step 10" in train("--resume", "--out", "run").err


@on_linux
def test_nohup_is_respected():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with Signals().caught():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN and signal.SIGUSR1 in process.ending_signals()
    finally:
        signal.signal(signal.SIGHUP, before)


@on_linux
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(train, unbroken, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", refuse)
    shutil.copytree(unbroken, "run")
    Path("run/result.json").unlink()
    Path("run/.lock").write_text("1\nanother-node\n")
    assert train("--resume", "--out", "run").status == 0


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")]
)
def test_a_jobs_own_memory_limit(monkeypatch, tmp_path, line, file):
    ((tmp_path / file).parent / "step").mkdir(parents=True)
    ((tmp_path / file).parent / "step/memory.max").write_text("max\n")
    (tmp_path / file).write_text("123456\n")
    (tmp_path / "own").write_text(f"3:cpu,cpuacct:/\n{line}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.available_bytes(torch.device("cpu")) == 123456


@pytest.fixture
def second_rank(monkeypatch):
    """Stand-ins for NCCL and for a task that sees one card. They note the card that is taken and how the group ends."""
    calls = []
    for name, value in {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    cuda = {"is_available": True, "device_count": 1, "current_device": 0}
    cuda["get_device_properties"] = SimpleNamespace(uuid="one")
    group = {"init_process_group": None, "get_backend": "nccl", "new_group": "gloo", "get_rank": 1, "get_world_size": 2}
    for module, answers in ((torch.cuda, cuda), (dist, group | {"all_reduce": None})):
        for name, answer in answers.items():
            monkeypatch.setattr(module, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch.cuda, "set_device", calls.append)
    monkeypatch.setattr(dist, "destroy_process_group", lambda _: calls.append("destroy"))
    monkeypatch.setattr(dist.distributed_c10d, "_abort_process_group", lambda: calls.append("abort"), raising=False)
    return calls


def test_a_task_takes_the_one_card_that_it_sees_unless_another_has_it(second_rank, monkeypatch):
    with ranks.join():
        pass
    assert second_rank == [0, "destroy"]
    monkeypatch.setattr(dist, "all_reduce", lambda cards, group: cards.fill_(cards[1].item()))
    with pytest.raises(InputError, match="same GPU"), ranks.join():
        pass


def test_a_late_error_of_nccl_is_a_lost_rank_and_nothing_waits_for_it(second_rank):
    with pytest.raises(ranks.RankLost, match="remote process exited"), ranks.join():
        raise dist.DistBackendError("NCCL error: remote process exited")
    assert second_rank == [0, "abort"]
