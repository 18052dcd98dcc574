"""The C API's statuses, as exceptions."""

from typing import NoReturn


class Error(Exception):
    """A PortML call failed. The text is the library's message."""


class InvalidArgumentError(Error, ValueError):
    """An input, desc or file breaks a rule."""


class OutOfRangeError(InvalidArgumentError, OverflowError):
    """A number does not fit the data type that it must take."""


class UnsupportedError(Error):
    """Valid, but beyond the providers or a limit."""


class NotFoundError(Error, LookupError):
    """There is no such file, provider, operator or value."""


class OutOfMemoryError(Error, MemoryError):
    """On the host or on a device."""


class FileError(Error, OSError):
    """A file could not be read."""


class DeviceRemovedError(Error):
    """An adapter was lost. To recover, make a new device and new sessions."""


class CancelledError(Error):
    """A run was cancelled. Its session still works."""


_BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    3: UnsupportedError,
    4: NotFoundError,
    5: OutOfMemoryError,
    7: FileError,
    9: DeviceRemovedError,
    11: CancelledError,
}


def fail(status: int, message: str) -> NoReturn:
    raise _BY_STATUS.get(status, Error)(message)
