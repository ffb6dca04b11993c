"""Print what `make test-lowest` installs: the package's requirements at their lower bounds, and the tests' tools."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
own, *tools = extras["dev"]
requirements = project["dependencies"] + [one for name in own.partition("[")[2][:-1].split(",") for one in extras[name]]
print(*(one.replace(">=", "==") for one in requirements), sep="\n")
print(*(tool for tool in tools if not tool.startswith("triton")), sep="\n")  # an old torch brings its own Triton
