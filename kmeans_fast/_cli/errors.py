"""Defines the errors that end the command, and their exit statuses."""

BAD_DATA, BAD_USAGE, SYSTEM_FAILURE = 1, 2, 3


class UsageError(Exception):
    """The command line is wrong, whatever the data holds."""


class DataError(ValueError):
    """A file cannot be read as it is."""
