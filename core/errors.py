"""Every failure that a user can meet. A message says what happened and what to change."""

from .redaction import redacted


class LLMError(Exception):
    """An error whose message is shown to the user as it is, without a traceback."""

    def __init__(self, message: str = "") -> None:
        super().__init__(redacted(message))


class InputError(LLMError):
    """A prompt, option or file cannot be used."""


class SettingsError(LLMError):
    """The settings file or an environment variable is wrong."""


class ModelError(LLMError):
    """The model is missing, incomplete or refused."""


class HubError(ModelError):
    """The Hub would not give what was asked for."""


class HubRefusedError(HubError):
    """The Hub refused access, which it might give to someone who is signed in."""


class HubUnreachableError(HubError):
    """No answer came from the Hub, or offline mode is on."""


class StorageError(LLMError):
    """The disk is full, or what is stored on it cannot be read or written."""


class EngineUnavailableError(LLMError):
    """An engine's library is missing or fails on import."""


class InstallError(LLMError):
    """The managed llama.cpp could not be installed."""


class ReleasesUnreachableError(InstallError):
    """No answer came from the server of llama.cpp's archives."""


class SystemRefusesError(InstallError):
    """No build can start until the user has changed something in the system."""


class BuildRejectedError(InstallError):
    """A build is not what was pinned, or does not work on this machine. Only the user can have it tried again."""


class UnsupportedError(LLMError):
    """The model or the engine cannot do what was asked."""


class DoesNotFitError(LLMError):
    """The model is too large for this machine even with everything else unloaded."""

    def __init__(self, cause: str, ways_out: tuple[str, ...] = ()) -> None:
        super().__init__(f"{cause} What would fit: {'; '.join(ways_out)}." if ways_out else cause)
        self.cause = cause
        self.ways_out = ways_out


class EngineError(LLMError):
    """An engine failed, crashed or hung."""


class OutOfMemoryError(EngineError):
    """An engine ran out of memory, although the estimate said that it would fit."""


class AnswerError(LLMError):
    """The model ran, but gave nothing that can flow on."""


class FlawedAnswerError(AnswerError):
    """The answer is empty or an excuse. Another try may give a real one."""


class LoopError(FlawedAnswerError):
    """The model kept repeating itself."""


class CutOffError(AnswerError):
    """The answer needs more tokens than it was given."""


class RemoteError(LLMError):
    """Modal, a box or an endpoint could not run the request."""


class UnknownHostError(RemoteError):
    """ssh has no host key for a box."""


class BrokenOffError(RemoteError):
    """An endpoint began an answer, and did not finish it."""


class ConsentError(RemoteError):
    """The user has not yet agreed to spend money on Modal."""


class SignInError(RemoteError):
    """Modal has no token of the user's, or refuses it."""


class ToolError(LLMError):
    """An MCP server did not start, died, hung or sent too much."""


class BusyError(LLMError):
    """Too many calls of one kind are waiting."""


class StoppedError(LLMError):
    """The user pressed Stop."""


class ContextError(LLMError):
    """The prompt and the answer together exceed the context."""

    def __init__(self, message: str, needed: int = 0) -> None:
        super().__init__(message)
        self.needed = needed


def error_class(name: str) -> type[LLMError]:
    found = globals().get(name)
    return found if isinstance(found, type) and issubclass(found, LLMError) else EngineError
