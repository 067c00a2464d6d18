import traceback


class Error(Exception):
    """A refusal or a failure. The message begins with the field at fault."""

    #: The name of the C++ `Code`, such as "bad_logits".
    code = "internal_error"


class InvalidArgumentError(Error, ValueError):
    code = "invalid_argument"


class NotFoundError(Error, LookupError):
    """The id is unknown, or its sequence was closed."""

    code = "not_found"


class BusyError(Error):
    """There is no room now, or another thread is using the object."""

    code = "busy"


_BY_CODE = {kind.code: kind for kind in (InvalidArgumentError, NotFoundError, BusyError)}


def error_for(code: str, message: str) -> Error:
    error = _BY_CODE.get(code, Error)(message)
    error.code = code
    return error


def describe(error: BaseException) -> bytes:
    """A host's exception as a message. Its text may hold a lone surrogate, which UTF-8 lacks."""
    return "".join(traceback.format_exception(error)).rstrip().encode(errors="backslashreplace")
