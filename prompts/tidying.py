"""Tidies an answer for a text encoder. What might be content stays: chatter is known by its wording and its place."""

import re
from dataclasses import dataclass

from .prompt_syntax import is_tag_list, masked, spliced, split_tags, without_repeats

_ANSWER = r"(?:prompt|caption|description|tags|keywords|translation)s?\b"
_KINDS = (
    r"(?:(?:positive|final|detailed|short|brief|concise|descriptive|enhanced|expanded|improved|revised|rewritten|"
    r"refined|suggested|possible|requested|relevant|english|image|video|sdxl|flux|booru|comma-separated|"
    r"one-sentence|list of),? )*"
)
_NOT_LETTERING = r"(?![^:\n]*\b(?:reads?|reading|says?|saying|written|printed)\b)"
_HERE = rf"here(?:['’]s| is| are) {_NOT_LETTERING}"
_ASSENT = r"(?:sure|certainly|of course|okay|absolutely)[,.!]"
_PREAMBLE = re.compile(
    "|".join(
        (
            rf"(?:{_ASSENT}\s*)?{_HERE}(?:(?:an?|the|your|some) )?{_KINDS}{_ANSWER}(?: [^:.\n]{{1,120}})?:(?=\s)",
            rf"(?:{_ASSENT}\s*)?{_HERE}[^:.\n]{{0,60}}\b{_ANSWER}[^:.\n]{{0,120}}:[ \t]*\n",
            rf"{_ASSENT}[ \t]*\n",
            rf"(?:#+ )?{_KINDS}{_ANSWER}:(?=\s)",
            rf"#+ {_KINDS}{_ANSWER}[ \t]*\n",
        )
    ),
    re.IGNORECASE,
)
_FIRST_OPTION = re.compile(
    rf"(?:{_ASSENT}\s*)?here are (?:\w+ ){{1,4}}(?:options|versions|variations|prompts|captions|ideas)\b[^:\n]*:\s*"
    r"(?:option )?1[.):]\s+(.+?)\n\s*(?:option )?2[.):]\s",
    re.IGNORECASE | re.DOTALL,
)
_AFTERWORD = re.compile(
    r"(?<=[^:\s])\s*\n(?:let me know if|i hope (?:this|that) helps|feel free to (?:adjust|ask|modify|tweak)|"
    r"would you like me|enjoy!$)[^\n]*\Z",
    re.IGNORECASE,
)
_NEGATIVE = re.compile(
    r"(?:(?:^[#* -]*|(?<=[.,;!|_])[ \t]*|[ \t](?=(?-i:N)))negative[ _]prompts?:|^[#* -]*negatives?:|"
    r"^#+ negative prompt$)\s*(.*?)(?=\n\s*\n|^[#* -]*(?:positive(?: prompt)?|prompt):|\Z)",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
_FENCE = re.compile(r"^[ \t]*```[\w-]*[ \t]*$|```", re.MULTILINE)
_BOLD = re.compile(r"\*\*(?=\S)([^*\n]+)(?<=\S)\*\*")
_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d{1,2}[.)])[ \t]+", re.MULTILINE)
_WRAPPED = re.compile(r'"([^"]*(?:(?<=\s)"(?=\S)[^"]*"[^"]*)*)"|“([^“”]*)”|"([^"]*)|`([^`]*)`')


@dataclass(frozen=True)
class Tidied:
    text: str
    negative: str = ""  # a negative prompt that came with the answer


def tidy(answer: str, as_tags: bool) -> Tidied:
    text = _AFTERWORD.sub("", _BOLD.sub(r"\1", _FENCE.sub("", answer)).strip())
    if first := _FIRST_OPTION.match(text):  # only one answer was asked for
        text = first[1].strip()
    text, negative = _parted(text)
    is_introduced = False
    while (preamble := _PREAMBLE.match(text)) and (rest := text[preamble.end() :].strip()):
        text = rest
        is_introduced = True
    one_line = _as_tags if as_tags else _as_paragraph
    return Tidied(one_line(_unquoted(text, is_introduced)), one_line(negative))


def is_only_a_preamble(text: str) -> bool:
    return bool(_PREAMBLE.fullmatch(f"{text}\n"))


def _parted(text: str) -> tuple[str, str]:
    """Splits an answer into the positive prompt and the negative one."""
    found = _NEGATIVE.search(masked(text))
    if not found:
        return text, ""
    after, more = _parted(text[found.end() :])
    before = text[: found.start()].rstrip(" \n,;|")
    after = re.sub(r"^[#* -]*(?:positive(?: prompt)?|prompt):", "", after.strip(), flags=re.IGNORECASE)
    return f"{before}\n{after}".strip(), f"{text[found.start(1) : found.end(1)]}\n{more}".strip()


def _unquoted(text: str, is_introduced: bool) -> str:
    """Removes quotes around a whole answer. A few quoted words with no preamble stay, as likely lettering."""
    wrapped = _WRAPPED.fullmatch(text)
    inner = next(filter(None, wrapped.groups()), "") if wrapped else ""
    return inner if inner and (is_introduced or len(inner.split()) > 3) else text


def _lines(text: str) -> list[str]:
    is_list = len(_BULLET.findall(text)) > 1
    return [
        " ".join(line.split()) for line in (_BULLET.sub("", text) if is_list else text).splitlines() if line.strip()
    ]


def _as_paragraph(text: str) -> str:
    return " ".join(_lines(text))


def _as_tags(text: str) -> str:
    text = "\n".join(_lines(text))
    gaps = re.finditer(r"(?<![,.!?])(?<!BREAK)\n(?!BREAK)", masked(text))
    text = spliced(text, {gap.span(): ", " for gap in gaps}).replace("\n", " ")
    tags = split_tags(text)
    is_no_sentence = len(text.split()) == len(tags) or (is_tag_list(text) and len(tags) > 2)
    if is_no_sentence and tags[-1].count(".") == 1:
        text = text.removesuffix(".")
    return without_repeats(text)
