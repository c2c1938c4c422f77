"""The errors that users are meant to read."""


class InputError(ValueError):
    """Bad data, settings or files. The message is one line: the cause, then the fix."""


class TrainingError(RuntimeError):
    """A run could not go on. Its last checkpoint is whole."""
