"""`components_` as users get it: an array that says what to do instead when it is written to."""

from typing import Any, NoReturn

import numpy as np

from torchtopics.errors import InputError


class ReadOnlyError(InputError, AttributeError):
    pass


def refuse(*_: Any) -> NoReturn:
    raise ReadOnlyError(
        "components_ is worked out from the model, so it cannot be changed. To change the topics use merge_topics, "
        "split_topic or drop_topics (docs/reading.md). For an array of your own, take components_.copy()."
    )


class Components(np.ndarray):
    """It and its slices are read-only. A copy is not, and what is computed from it is a plain array."""

    @classmethod
    def of(cls, values: np.ndarray) -> np.ndarray:
        view = values.view(cls)
        view.flags.writeable = False
        return view

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self.flags.writeable:
            refuse()
        super().__setitem__(key, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        written = options.get("out", inputs[:1] if method == "at" else ())
        if any(isinstance(array, Components) and not array.flags.writeable for array in written):
            refuse()
        if "out" in options:
            options["out"] = tuple(map(_plain, written))
        return getattr(ufunc, method)(*map(_plain, inputs), **{name: _plain(one) for name, one in options.items()})

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce_ex__(protocol)


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, Components) else value
