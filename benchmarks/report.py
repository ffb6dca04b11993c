"""The report's time and size on 20 Newsgroups at K = 50, beside pyLDAvis's if it is installed.

python benchmarks/report.py DATA_FOLDER
"""

import argparse
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from torchtopics import LDA, Corpus


def show(name: str, began: float, path: Path) -> None:
    print(f"{name:56} {time.perf_counter() - began:6.2f} s {path.stat().st_size / 1e6:5.2f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that holds 20newsgroups/.")
    parser.add_argument("--topics", type=int, default=50)
    arguments = parser.parse_args()
    source = arguments.data / "20newsgroups" / "20newsgroups.jsonl.gz"
    corpus = Corpus.read(source)
    model = LDA(arguments.topics, random_state=0, validation_docs=256).fit(corpus)
    with tempfile.TemporaryDirectory() as run:
        path = Path(run, "report.html")
        began = time.perf_counter()
        show("report, as at the end of training", began, model.report(path, corpus))

        model.save(run)
        command = [sys.executable, "-c", "from torchtopics.cli import main; raise SystemExit(main())"]
        began = time.perf_counter()
        subprocess.run([*command, "report", run, source], check=True, capture_output=True)
        show("torchtopics report, with start-up and reading the texts", began, path)

        if find_spec("pyLDAvis"):
            import pyLDAvis

            began = time.perf_counter()
            pyLDAvis.save_html(model.to_pyldavis(corpus), str(path))
            show("pyLDAvis, which has no documents and needs the network", began, path)


if __name__ == "__main__":
    main()
