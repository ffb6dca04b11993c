import multiprocessing
import multiprocessing.forkserver
import os
import socket
import sys
from importlib import import_module
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import scipy.sparse

import torchtopics
from torchtopics.cli import main


@pytest.fixture(scope="session")
def corpus(planted):
    return planted(n_docs=400, n_words=120, n_topics=4, length=60)


@pytest.fixture(scope="session")
def data(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "planted.npz"
    scipy.sparse.save_npz(path, corpus.counts)
    return path


@pytest.fixture(scope="session")
def flags(data):
    """A run of 48 steps."""
    return [str(data), "--topics", "4", "--effort", "0.04", "--device", "cpu"]


@pytest.fixture(scope="session")
def unbroken(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "run"
    assert main(["train", *flags, "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def every_model(corpus):
    """Each kind of estimator with its labels, for a run of 24 steps."""
    options = {"n_topics": 4, "effort": 0.02, "random_state": 0, "device": "cpu"}
    models = {name: (getattr(torchtopics, name)(**options), None) for name in torchtopics.MODELS.values()}
    labels = [topic if row % 3 == 0 else None for row, topic in enumerate(corpus.doc_topics.argmax(1).tolist())]
    seeds = {"one": corpus.topics[0].argsort()[-3:].tolist()}
    return models | {
        "NaiveBayes": (models["NaiveBayes"][0], labels),
        "seeded": (torchtopics.LDA(**options, seed_words=seeds), None),
    }


@pytest.fixture
def train(capsys, monkeypatch, tmp_path):
    """Runs `train` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        capsys.readouterr()
        status = main(["train", *map(str, argv)])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def contents():
    return lambda folder: {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="session")
def server():
    """A fork server's context, and the module that it has imported."""
    if sys.platform == "win32":
        pytest.skip("needs fork and POSIX signals")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "run_workers"])
    with pytest.MonkeyPatch.context() as path:
        path.syspath_prepend(Path(__file__).parent)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            patch.setenv("OMP_NUM_THREADS", "1")
            multiprocessing.forkserver.ensure_running()
        yield context, import_module("run_workers")


@pytest.fixture
def launch(server, tmp_path):
    """Starts a function of run_workers.py as one process for each set of options. Several are ranks, on loopback."""
    (context, workers), numbers, started = server, count(), []

    def start(name, argument, *options):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        job = []
        for rank, own in enumerate(options or [{}]):
            environment = {
                "RANK": str(rank),
                "WORLD_SIZE": str(len(options) or 1),
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": str(port),
                "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
            }
            log = tmp_path / f"log{next(numbers)}"
            own = dict(own)
            given = own.pop("argument", argument)
            process = context.Process(target=getattr(workers, name), args=(log, environment, given), kwargs=own)
            process.start()
            started.append(process)
            job.append((process, log))

        def wait():
            for process, _ in job:
                process.join(120)
            return [
                SimpleNamespace(status=process.exitcode, log=log, text=log.read_text() if log.exists() else "")
                for process, log in job
            ]

        return SimpleNamespace(wait=wait, kill=job[0][0].kill)

    yield start
    for process in started:
        process.kill()
        process.join()
