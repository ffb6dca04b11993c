"""A training run in the terminal: its progress bar, and its answer to Ctrl-C and to other signals."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tqdm import tqdm

from torchtopics.cli.process import ending_signals
from torchtopics.inference.trainer import Callback, Figures, Trainer

_ECHO_SECONDS = 1.0  # launchers pass on a signal that the process also got directly


@contextmanager
def progress_bar() -> Iterator[Callback]:
    """A trainer's callback. In a log file, the bar is drawn less often."""
    bars: list[tqdm] = []

    def after_step(trainer: Trainer, figures: Figures) -> None:
        if not bars:  # the first step may compile kernels, which would spoil the time left
            pause = 0.1 if sys.stderr.isatty() else 10
            bar = tqdm(total=trainer.schedule.n_steps, initial=trainer.step, unit="step", mininterval=pause)
            bars.append(stack.enter_context(bar))
        if figures:
            speed = tqdm.format_sizeof(figures["speed/tokens_per_second"])
            bars[0].set_postfix_str(f"ELBO {figures['elbo/train']:.3f}, {speed} tokens/s", refresh=False)
        bars[0].update(trainer.step - bars[0].n)

    with ExitStack() as stack:
        yield after_step


class Signals:
    """A trainer's callback that stops it between two steps after a signal, so that the checkpoint is of a whole one.

    At a second Ctrl-C, and after `stop_deferring`, a signal raises `KeyboardInterrupt` at once.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self._deferring, self._first_time = True, 0.0

    def __call__(self, trainer: Trainer, figures: Figures) -> None:
        if self.received:
            trainer.stop()

    def stop_deferring(self) -> None:
        self._deferring = False
        if self.received:
            raise KeyboardInterrupt

    @contextmanager
    def caught(self) -> Iterator[None]:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for code in (signal.SIGINT, *ending_signals()):
                    stack.callback(signal.signal, code, signal.signal(code, self._handle))
            yield

    def _handle(self, code: int, frame: Any) -> None:
        if self.received is None:
            self.received, self._first_time = code, time.monotonic()
            if not self._deferring:
                raise KeyboardInterrupt
        elif code == signal.SIGINT and time.monotonic() - self._first_time > _ECHO_SECONDS:
            raise KeyboardInterrupt
