"""A caption that quotes its clip has the words that Whisper heard, exactly."""

import re

from ...prompts.prompt_syntax import spliced, split_sentences
from ...prompts.quotes import likeness, quotes_in, with_exact_quotes
from ..asking import Steps
from ..verify import chances_of_yes

_LEAST_LIKENESS = 0.9  # for one quote to count as the whole speech


def with_speech_as_heard(answer: str, speech: str) -> Steps[tuple[str, list[str]]]:
    """Puts the heard words where the model quoted them, or else at the end. Also gives the speech that nobody says."""
    is_in_one_quote = any(likeness(quote.words, speech) > _LEAST_LIKENESS for quote in quotes_in(answer))
    wanted = [speech] if is_in_one_quote else split_sentences(speech)
    [answer] = with_exact_quotes([answer], wanted)
    missing = [words for words in wanted if f'"{words}"' not in answer]
    unplaced = speech if missing == wanted else " ".join(missing)
    others = [quote for quote in quotes_in(answer) if quote.words not in wanted]
    questions = [f'Does someone say "{quote.words}" aloud? Answer yes or no.' for quote in others]
    chances = yield from chances_of_yes(f"A scene: {answer}\n", questions)
    # A quote that was not heard is made up if it is speech, or if the model does not say. A sign's lettering is not.
    made_up = [quote for quote, chance in zip(others, chances, strict=True) if chance is None or chance >= 0.5]
    if unplaced and made_up and None not in chances:
        first = made_up.pop(0)
        answer = spliced(answer, {(first.start, first.end): f'"{unplaced}"'})
    elif unplaced:
        stop = "" if re.search(r'[.!?。！？]["”]?$', answer) else "."
        answer = f'{answer}{stop} A voice says, "{unplaced}"'
    return answer, [quote.words for quote in made_up]
