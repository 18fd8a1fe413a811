"""The errors that users see as one sentence, with no traceback."""


class RsaError(Exception):
    """Something the user can put right. The message says what."""


class InputError(RsaError, ValueError):
    """A picture, message, file or setting that cannot be used."""


class BackendError(RsaError, RuntimeError):
    """The network cannot be built or run."""
