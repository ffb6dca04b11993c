"""The start of `train`: while it imports its libraries, other processes read the data and compile the kernels.

They are processes because importing, compiling and part of reading all hold Python's lock. Each only saves time:
whatever one leaves undone or fails at, the command does itself, and so it is the one to report any error.

On Linux, `train` reads DATA in a second process while it imports torch, if DATA is plain files of up to 64 MiB in all.
Folders, globs, standard input and larger files are read after the imports, as all data is on macOS and Windows.
"""

import argparse
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import torchtopics
from torchtopics.cli import options, process, sources

if TYPE_CHECKING:
    from torchtopics.data import Corpus

_MOST_BYTES = 1 << 26  # with more, copying the corpus between processes costs about what the early start saves


@contextmanager
def started(arguments: argparse.Namespace, is_first: bool = True) -> Iterator[Callable[[], "Corpus"]]:
    """Import what training needs. Gives `options.read_corpus` for the arguments, to be called at most once.

    Only the process's first run forks, since a fit leaves threads behind.
    """
    with ExitStack() as stack:
        read = compiled = None
        with process.uncollected():
            if is_first and process.can_fork():
                with suppress(OSError):  # no memory or no process is left for a fork
                    if not arguments.init and sources.file_bytes(arguments.data) <= _MOST_BYTES:
                        for name in ("numba", "torchtopics.data.corpus"):  # once, for both processes
                            import_module(name)
                        read = stack.enter_context(process.forked(partial(_read_aside, arguments)))
                    from torchtopics.ops import warming

                    if warming.is_due(arguments.device):
                        compiled = stack.enter_context(process.forked(warming.compile_step))
            with process.put_off("scipy.stats"):  # scikit-learn imports it, and a run never calls it
                import_module("sklearn.base")
            import_module("torchtopics.cli.training")
            getattr(torchtopics, options.TRAINED[arguments.model or "lda"])
            if compiled:
                warming.compile_gradients()

        def read_corpus() -> "Corpus":
            corpus, said = (read and read()) or (options.read_corpus(arguments), "")
            sys.stderr.write(said)
            if compiled:
                compiled()
            return corpus

        yield read_corpus


def _read_aside(arguments: argparse.Namespace) -> tuple["Corpus", str]:
    with redirect_stderr(io.StringIO()) as said:
        return options.read_corpus(arguments), said.getvalue()
