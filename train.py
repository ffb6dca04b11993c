"""Fit a topic model: `python train.py DATA`. The same as `torchtopics train`; see `python train.py --help`."""

import sys

from torchtopics.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    sys.exit(main())
