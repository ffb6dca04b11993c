"""A training run in the terminal: its progress bar, and its answer to Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tqdm import tqdm

from torchtopics import storage
from torchtopics.inference.trainer import Callback, Figures, Trainer


class Interrupted(Exception):
    """The user stopped the run, and its checkpoint is written."""


@contextmanager
def watch(checkpoint: Path) -> Iterator[Callback]:
    """A trainer's callback. Ctrl-C takes effect between two steps, so that the checkpoint is of a whole one."""
    signals: list[int] = []
    bars: list[tqdm] = []

    def after_step(trainer: Trainer, figures: Figures) -> None:
        if not bars:  # the first step may compile kernels, which would spoil the time left
            bars.append(
                stack.enter_context(tqdm(total=trainer.schedule.n_steps, initial=trainer.step - 1, unit="step"))
            )
        if figures:
            speed = tqdm.format_sizeof(figures["speed/tokens_per_second"])
            bars[0].set_postfix_str(f"ELBO {figures['elbo/train']:.3f}, {speed} tokens/s", refresh=False)
        bars[0].update()
        if signals or trainer.step == trainer.schedule.n_steps:
            storage.write_checkpoint(checkpoint, trainer)
        if signals:
            raise Interrupted

    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, lambda code, _: signals.append(code)))
        yield after_step
