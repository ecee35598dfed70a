"""The one error that users are meant to see."""


class InputError(ValueError):
    """A file, argument or setting is wrong. The message is one line that names it and says what to do."""
