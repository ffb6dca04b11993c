"""What the tests run in other processes. A fork server imports this once, so each child starts with warm kernels."""

import os
import resource
import sys
import threading
from pathlib import Path

import numpy as np
from tqdm import tqdm

import torchtopics
import torchtopics.cli.training
import torchtopics.report.tensorboard
from torchtopics.cli import main
from torchtopics.inference.ranks import join
from torchtopics.inference.trainer import Trainer

tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process leaks
torchtopics.LDA(2, effort=0.01, device="cpu").fit_transform(np.ones((4, 4)))


def command(log, environment, argv, signal_at=None, largest_file=None):
    """Run the command. `signal_at` is a step, and the signal that the process gets within it."""
    os.environ.update(environment)
    sys.stdout = sys.stderr = Path(log).open("w", buffering=1)  # noqa: SIM115
    take_step = Trainer.take_step

    def signalled(trainer):
        if signal_at and trainer.step == signal_at[0]:
            os.kill(os.getpid(), signal_at[1])
        return take_step(trainer)

    Trainer.take_step = signalled
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.exit(main(argv))


def killed_prepare(log, environment, argv, code):
    """Run the command as a process of its own. It gets a signal once it has written the texts down."""
    torchtopics.data.building.finish = lambda *_: os.kill(os.getpid(), code)
    sys.argv[1:] = argv
    sys.exit(main())


def fit(log, environment, jobs):
    """Fit each (estimator, counts, labels) with the other ranks, and keep this rank's own state of it."""
    os.environ.update(environment)
    with join("cpu") as ranks:
        for number, (model, counts, labels) in enumerate(jobs):
            model.fit(counts, labels, ranks=ranks).save(f"{log}-{number}")
