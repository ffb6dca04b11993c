"""The errors and warnings that are meant for users."""


class InputError(ValueError):
    """Data, options or files that cannot be used. The message names the cause and the remedy."""


class DataWarning(UserWarning):
    """The work went on, but something about the data or the fit deserves a look."""
