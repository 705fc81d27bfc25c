"""The one error that is the sender's to fix."""


class InputError(ValueError):
    """Bad content or settings. The message names the cause and the cure, and a retry cannot help."""
