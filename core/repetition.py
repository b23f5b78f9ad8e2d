"""Text that has fallen into a loop."""

_FEWEST_REPEATS = 3
_FEWEST_CHARACTERS = 60
_LONGEST_PERIOD = 600


def before_loop(text: str) -> str | None:
    """Return the text up to where its loop first repeats, or None if it does not end in a loop."""
    for period in range(1, min(len(text) // _FEWEST_REPEATS, _LONGEST_PERIOD) + 1):
        span = max(period * _FEWEST_REPEATS, _FEWEST_CHARACTERS)
        if span > len(text) or text[-1] != text[-1 - period]:  # much quicker than comparing the whole span
            continue
        if text[period - span :] == text[-span:-period]:
            start = len(text) - span
            while start and text[start - 1] == text[start - 1 + period]:
                start -= 1
            return text[: start + period + 1]
    return None


def has_loop(text: str) -> bool:
    """Whether the text has a loop anywhere, even one that it found its way out of."""
    return any(before_loop(text[:end]) for end in range(len(text), 0, -_FEWEST_CHARACTERS // 4))
