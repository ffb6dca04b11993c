"""Sample a run's posterior, and write and plot medians with 80 percent intervals."""

import argparse
import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchtopics.cli import options, sources
from torchtopics.cli.runs import run_corpus, topic_model
from torchtopics.errors import InputError

if TYPE_CHECKING:
    from torchtopics.data import Corpus

_TRUE_NAMES = {"doc_topics": "theta", "topics": "phi"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    sources.add_data(parser, "By default, the data that the run was trained on.")
    parser.add_argument(
        "--truth", type=Path, metavar="FILE", help="An .npz of true values to mark: theta (documents x K), phi (K x V)."
    )
    parser.add_argument("--chains", type=int, default=4, metavar="N", help="Default: 4.")
    parser.add_argument("--draws", type=int, metavar="N", help="Draws kept in each chain. Default: 250 or fewer.")
    parser.add_argument("--thin", type=int, metavar="N", help="Sweeps between draws. By default, from the corpus.")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="One seed gives one result. Default: 0.")
    options.add_device(parser)
    options.add_read_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from tqdm import tqdm

    from torchtopics.formats.files import scratch_beside
    from torchtopics.report.intervals import FOLDER, LEVEL, SUMMARY, model_digest, write_intervals

    model, folder = topic_model(arguments.run, arguments.device), Path(arguments.run, FOLDER)
    if not hasattr(model, "sample_posterior"):
        raise InputError(f"{type(model).__name__} has no sampler. Train with --model lda or gamma-poisson.")
    digest, corpus = model_digest(arguments.run), run_corpus(model, arguments)
    truth = _read_truth(arguments.truth, corpus) if arguments.truth else {}
    settings = {name: getattr(arguments, name) for name in ("chains", "draws", "thin")}

    def progress(done: int, total: int) -> None:
        if done == 1:
            bar.reset(total)
        bar.update()

    with scratch_beside(folder) as stage:
        with tqdm(desc="Sampling", unit="draw", disable=None, leave=False) as bar:
            posterior = model.sample_posterior(corpus, random_state=arguments.seed, progress=progress, **settings)
        lines = write_intervals(posterior, truth, stage)
        summary = {"level": LEVEL, "converged": posterior.converged, "verdict": posterior.verdict}
        summary["doubtful_topics"] = (~posterior.vouched).nonzero()[0].tolist()
        summary["smooth_share"] = posterior.smooth_share
        summary |= asdict(posterior.plan) | {"fingerprint": corpus.fingerprint(), "model": digest}
        summary["priors"] = {name: values.T.tolist() for name, values in posterior.priors().items()}
        (stage / SUMMARY).write_text(json.dumps(summary), encoding="utf-8")
        folder.mkdir(exist_ok=True)
        written = sorted(path.replace(folder / path.name) for path in stage.iterdir())
    if posterior.converged:  # if not, the verdict has been a warning
        print(posterior.verdict)
    print(f"The sampler vouches for {posterior.vouched.sum():,} of {len(posterior.vouched):,} topics.")
    for topic in summary["doubtful_topics"]:
        print(f"  rough: {topic} ({posterior.topic_names[topic]})")
    print(*lines, *(f"  {path}" for path in written), sep="\n")


def _read_truth(path: Path, corpus: "Corpus") -> dict[str, Any]:
    """Checked before the sampling, which may be long."""
    import numpy as np

    from torchtopics.posterior.intervals import true_values

    remedy = f"{path} must be an .npz file with the array theta (documents x K), phi (K x V), or both."
    try:
        with np.load(path) as file:
            arrays = {name: file[key] for name, key in _TRUE_NAMES.items() if key in file}
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(remedy) from error
    if not arrays:
        raise InputError(remedy)
    sizes = dict(zip(_TRUE_NAMES, corpus.counts.shape, strict=True))
    return {name: true_values(values, name, sizes[name], False) for name, values in arrays.items()}
