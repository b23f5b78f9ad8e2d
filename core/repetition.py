"""Text that has fallen into a loop."""

_FEWEST_TURNS = 3
_FEWEST_CHARACTERS = 60
_LONGEST_TURN = 600


def before_loop(text: str) -> str | None:
    """Up to the end of the loop's first turn, or None if the text does not end in one."""
    for turn in range(1, min(len(text) // _FEWEST_TURNS, _LONGEST_TURN) + 1):
        span = max(turn * _FEWEST_TURNS, _FEWEST_CHARACTERS)
        if span > len(text) or text[-1] != text[-1 - turn]:  # much quicker than comparing the whole span
            continue
        if text[turn - span :] == text[-span:-turn]:
            start = len(text) - span
            while start and text[start - 1] == text[start - 1 + turn]:
                start -= 1
            # One character more shows whether the turn ends with a whole word.
            return text[: start + turn + 1]
    return None


def has_loop(text: str) -> bool:
    """Also a loop that the text found its way out of."""
    return any(before_loop(text[:end]) for end in range(len(text), 0, -_FEWEST_CHARACTERS // 4))
