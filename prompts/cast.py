"""Characters, places and props that are described once, and a style. Code finds their names in a text."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..core import limits
from ..core.errors import InputError
from .prompt_syntax import Span, masked
from .protecting import require_idea_size
from .quotes import without_quotes
from .words import ARTICLES, WordIndex, keys_in, words_in

_STYLE = "Style"
_SEPARATOR = re.compile(r"[:：=\t]")
_BULLET = re.compile(r"^(?:[-*•]|\d\d?[.)]) +")
_ASIDE = re.compile(r" *[(（]([^()（）]*)[)）]")  # words in brackets, such as an age behind a name
_NAMES_THE_STYLE = re.compile(r"(?:\w+ )?style|.{0,4}风格", re.IGNORECASE)
_LONGEST_NAME = 80


@dataclass(frozen=True)
class Member:
    names: tuple[str, ...]
    description: str

    @property
    def name(self) -> str:
        """The name by which a prompt calls the member."""
        return next(filter(is_latin, self.names), self.names[0])

    def __str__(self) -> str:
        return f"{' / '.join(self.names)}: {self.description}"


@dataclass(frozen=True)
class Cast:
    members: tuple[Member, ...] = ()
    style: str = ""

    @classmethod
    def of(cls, text: str, origin: str = "the cast") -> "Cast":
        """Reads lines of `Name: description`. `origin` names the text in an error."""
        require_idea_size(text)
        members: dict[tuple[str, ...], Member] = {}
        for number, names, description in _entries(text, origin):
            key = _keys_of(_STYLE if _NAMES_THE_STYLE.fullmatch(names[0]) else names[0])
            if key in members:
                raise InputError(f"Line {number} of {origin} describes {names[0]} a second time. Keep one of the two.")
            members[key] = Member(names, description)
        if len(members) > limits.CAST_MEMBERS:
            raise InputError(f"There are {len(members):,} names in {origin}, over the limit of {limits.CAST_MEMBERS}.")
        style = members.pop(_keys_of(_STYLE), None)
        return cls(tuple(members.values()), style.description if style else "")

    def __bool__(self) -> bool:
        return bool(self.members or self.style)

    def __str__(self) -> str:
        return "\n".join([*map(str, self.members), *([f"{_STYLE}: {self.style}"] if self.style else [])])

    def with_style(self, style: str) -> "Cast":
        """Returns the cast with another style, or with its own if `style` is blank."""
        return replace(self, style=" ".join(style.split()) or self.style)

    def overridden_by(self, other: "Cast") -> "Cast":
        members = {_keys_of(member.names[0]): member for member in (*self.members, *other.members)}
        return Cast(tuple(members.values()), other.style or self.style)

    def with_changes(self, changes: Mapping[str, str]) -> "Cast":
        """Adds to each description how that member looks by now."""
        changed = (
            replace(one, description=f"{one.description.rstrip('.。')}, now {changes[one.name]}")
            for one in self.members
            if one.name in changes
        )
        return self.overridden_by(Cast(tuple(changed)))

    def named(self, name: str) -> Member | None:
        return next((one for one in self.members if _keys_of(name) in map(_keys_of, one.names)), None)

    def narrowed_to(self, text: str, also: Collection[str] = ()) -> "Cast":
        """Keeps the members that the text names outside its quotes, and those of `also`."""
        present = {*self.mentions_in(text), *map(self.named, also)}
        return replace(self, members=tuple(member for member in self.members if member in present))

    def mentions_in(self, text: str) -> dict[Member, list[Span]]:
        """Finds each name outside quotes. In "the lighthouse keeper", the longer name counts alone."""
        words = words_in(without_quotes(text))
        index = WordIndex([word.key for word in words])
        names = [(name, member) for member in self.members for name in (*member.names, *self._short_names(member))]
        taken: set[int] = set()
        found: list[tuple[Span, Member, bool]] = []
        for name, member in sorted(names, key=lambda entry: -len(_keys_of(entry[0]))):
            keys = _keys_of(name)
            for start in index.starts_of(keys):
                places = range(start, start + len(keys))
                span = words[start].start, words[places[-1]].end
                lacks_its_capital = _is_proper(name) and text[slice(*span)].islower()
                follows_an_article = start > 0 and words[start - 1].key in ARTICLES
                is_a_noun = lacks_its_capital and follows_an_article and keys == keys_in(name)  # "a rose" is not Rose
                is_a_loose_match = name != member.names[0] and _lacks_its_form(name, member, text, span)
                if taken.isdisjoint(places) and not (is_a_noun or is_a_loose_match):
                    taken.update(places)
                    found.append((span, member, lacks_its_capital))
        return _by_member(text, found)

    def uses_in(self, prompt: str) -> dict[Member, list[Span]]:
        """Finds members who are known to be there, so that "the grandma" will do for Grandma."""
        lowered = {Member(tuple(map(str.lower, one.names)), one.description): one for one in self.members}
        loose = Cast(tuple(lowered)).mentions_in(prompt)
        return {lowered[one]: spans for one, spans in loose.items()} | self.mentions_in(prompt)

    def names_in(self, prompt: str) -> list[str]:
        """Lists the members that a model's text names. A model writes a person's name with its capital."""
        mentions = self.mentions_in(prompt).items()
        return [
            one.name
            for one, spans in mentions
            if not _is_proper(one.name) or any(prompt[at].isupper() for at, _ in spans)
        ]

    def _short_names(self, member: Member) -> list[str]:
        """Gives "Mara" and "Quinn" for Mara Quinn, unless another's name has them too."""
        words = member.names[0].split()
        if (
            len(words) != 2
            or not all(word.istitle() and word.isalpha() for word in words)
            or not _is_proper(member.names[0])
        ):
            return []
        others = {word for one in self.members if one != member for name in one.names for word in name.split()}
        return [word for word in words if word not in others]


def _lacks_its_form(name: str, member: Member, text: str, span: Span) -> bool:
    """Detects a match that is too loose to count.

    A second name needs its article, so "a hot dog" is not "the dog". Half a name needs its capital.
    """
    if name not in member.names:
        return not text[span[0]].isupper()
    article = name.partition(" ")[0].lower()
    return article in ARTICLES and keys_in(text[max(span[0] - len(article) - 2, 0) : span[0]])[-1:] != (article,)


def is_latin(name: str) -> bool:
    return all(map(str.isascii, keys_in(name))) or max(name) < "\u0250"


def _is_proper(name: str) -> bool:
    words = name.split()
    return words[0][0].isupper() and words[-1][0].isupper() and _keys_of(name) == keys_in(name)


def _by_member(text: str, found: Sequence[tuple[Span, Member, bool]]) -> dict[Member, list[Span]]:
    """Groups mentions by member. Where one name has its capital, the writer uses capitals, and "will" is not Will."""
    uses_capitals = any(_is_proper(member.name) and text[start].isupper() for (start, _), member, _ in found)
    mentions: dict[Member, list[Span]] = {}
    for span, member, lacks_its_capital in sorted(found, key=lambda entry: entry[0]):
        if not (uses_capitals and lacks_its_capital):
            mentions.setdefault(member, []).append(span)
    return mentions


def _keys_of(name: str) -> tuple[str, ...]:
    keys = keys_in(name)
    return keys[1:] if len(keys) > 1 and keys[0] in ARTICLES else keys


def _entries(text: str, origin: str) -> Iterator[tuple[int, tuple[str, ...], str]]:
    """Yields each line's number, names and description. A line that is further indented carries the one above on."""
    entries: list[tuple[int, str, list[str]]] = []
    indent = 0
    for number, whole in enumerate(text.replace("\xa0", " ").splitlines(), 1):
        line = _BULLET.sub("", whole.strip()).replace("**", "")
        if not line or line.startswith("#"):
            continue
        separator = _SEPARATOR.search(masked(line), endpos=_LONGEST_NAME)
        own_indent = len(whole) - len(whole.lstrip())
        if entries and (own_indent > indent or not (separator or "".join(entries[-1][2]).strip())):
            above = entries[-1][2]
            is_an_item = "".join(above).strip() and (separator or _BULLET.match(whole.strip()))
            above.append(f", {line}" if is_an_item else f" {line}")
        elif separator and keys_in(_ASIDE.sub("", line[: separator.start()])):
            entries.append((number, line[: separator.start()], [line[separator.end() :]]))
            indent = own_indent
        else:
            raise InputError(f"Line {number} of {origin} has no name. Write each line as Name: description.")
    for number, heading, pieces in entries:
        names = tuple(name.strip() for name in re.split("[/,，]", _ASIDE.sub("", heading)) if keys_in(name))
        if not "".join(pieces).strip():
            raise InputError(f"Line {number} of {origin} has no description after {names[0]}.")
        yield number, names, ", ".join(["".join(pieces).strip(), *_ASIDE.findall(heading)])
