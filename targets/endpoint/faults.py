"""What an endpoint's error means: wait and ask again, or what to tell the user."""

import re

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from ...backends.http.client import ServerError
from ...core.errors import AnswerError, LLMError, RemoteError

REFUSALS = (400, 403, 422, 501)
_WHEN_LIMITED = (1, 2, 4, 8, 16, 32)  # seconds; together they outlast a limit that is counted by the minute
_WHEN_FAILING = (1, 2, 4)
_LONGEST_WAIT = 120
_KEY_HINT = "Check its key."
_HINTS = {
    0: "Is the server running?",
    401: _KEY_HINT,
    402: "Check the account's credit.",
    404: "Check the model's name, and that the url ends in /v1.",
    429: "Try again later, or check the account's limits and credit.",
}


def seconds_to_wait(error: ServerError, retries: int) -> float | None:
    """Return how long to wait before asking again, or None if that would not help."""
    is_failing = error.status == 408 or (error.status >= 500 and error.status not in REFUSALS)
    is_failing |= bool(error.details.get("was_reset"))
    is_limited = error.status == 429 and error.details.get("code") != "insufficient_quota"
    asked = _asked_to_wait(error)
    if is_limited or (is_failing and asked):
        waits: tuple[int, ...] = _WHEN_LIMITED
    elif is_failing:
        waits = _WHEN_FAILING
    else:
        return None
    if retries >= len(waits) or asked > _LONGEST_WAIT:
        return None
    return max(asked, waits[retries])


def _asked_to_wait(error: ServerError) -> float:
    try:
        return Retry().parse_retry_after(error.retry_after)
    except InvalidHeader:
        in_body = re.search(r"'retryDelay': '(\d+(?:\.\d+)?)s'", str(error.details))  # Gemini has no such header
        return float(in_body[1]) if in_body else 0


def filtered(name: str, reason: object) -> AnswerError:
    return AnswerError(
        f"The content filter of the endpoint {name} stopped this request ({reason}). "
        "A model that runs on this machine has no such filter."
    )


def explain(name: str, error: ServerError, refusal: type[LLMError] = RemoteError) -> LLMError:
    is_flagged = error.status == 403 and "reasons" in (error.details.get("metadata") or ())
    if is_flagged or error.details.get("code") in ("content_filter", "content_policy_violation"):
        return filtered(name, error)
    if error.status == 400 and "API key" in str(error):  # as Gemini says it
        return RemoteError(f"The endpoint {name} failed: {str(error).rstrip('.')}. {_KEY_HINT}")
    asked = _asked_to_wait(error)
    hint = f"It asks to wait {asked:.0f} s." if asked > _LONGEST_WAIT else _HINTS.get(error.status, "")
    kind = refusal if error.status in REFUSALS else RemoteError
    return kind(f"The endpoint {name} failed: {str(error).rstrip('.')}. {hint}".strip())
