"""Keeps keys out of messages. A server may quote the key that it refuses, in whatever escaping it likes."""

import re

_LEAST_LENGTH = 7  # a shorter key is a stand-in, such as "ollama" or "none", and also an ordinary word
_SHOWN_INSTEAD = "[key]"
_known: dict[str, re.Pattern[str]] = {}


def keep_secret(*secrets: str) -> None:
    """Hide these secrets in every later error of this process."""
    for secret in secrets:
        if len(secret) >= _LEAST_LENGTH and secret not in _known:
            _known[secret] = re.compile("".join(map(_any_escape_of, secret)))


def redacted(message: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):  # longest first, since one secret may contain another
        message = _known[secret].sub(_SHOWN_INSTEAD, message)
    return message


def _any_escape_of(character: str) -> str:
    """Return a pattern for the character as JSON, Python, a URL or HTML escapes it, even one inside another."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    return rf"(?:\\{{0,8}}{re.escape(character)}|(?i:\\{{1,8}}u{code:04x}|%(?:25)?{code:02x})|&#?\w{{2,8}};)"
