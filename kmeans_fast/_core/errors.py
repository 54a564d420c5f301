"""Exceptions and warnings."""


class NotFittedError(ValueError, AttributeError):
    """A method that needs centres was called before `fit`."""


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


class ConvergenceWarning(UserWarning):
    """The data has fewer distinct rows than the clusters asked for."""


class FileFormatError(ValueError):
    """A saved model or checkpoint is damaged, too large, or of a newer format."""
