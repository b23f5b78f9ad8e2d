"""Lets requests into the server's slots: each when there is room, and with a copy of a start that they share."""

import contextlib
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..chat.template import Prompt
from ..engine import Completion
from ..http.client import Reply, ServerError
from .guide_states import GuideStates
from .held_media import HeldMedia
from .launch import Launched
from .starts import best_start, is_worth_sharing

ANY_SLOT = -1
_POLL_SECONDS = 0.02
_GATHER_SECONDS = 2.0


@dataclass(eq=False)
class Ticket:
    completion: Completion
    may_share: bool
    is_cleared: bool = False  # whether the request may be sent
    has_started: bool = False  # whether the server has given it a slot
    has_a_slot_waiting: bool = False  # whether a slot was prepared for it, which no other request may take first
    slot: int = ANY_SLOT  # the slot for the next request that it sends


# Reads the start that a ticket shares with others, if any, and sets the ticket's slot to the one that holds it.
ReadAhead = Callable[[Ticket, Prompt | None], None]


class Slots:
    def __init__(
        self, server: Launched, *, count: int, context: int, marker: str, read_ahead: ReadAhead, guides: GuideStates
    ) -> None:
        self._guides = guides
        self.media = HeldMedia(marker)
        self._client = server.client
        self._folder = server.slot_folder
        self._count = count
        self._context = context
        self._marker = marker
        self._read_ahead = read_ahead
        self.in_flight: Callable[[], int] = lambda: 1
        self._changed = threading.Condition()
        self._tickets: list[Ticket] = []  # the requests that have room
        self._arrived = 0  # the number of requests, including those that wait for room
        self._is_preparing = False

    @contextlib.contextmanager
    def admitted(self, completion: Completion, *, may_share: bool) -> Iterator[Ticket]:
        ticket = Ticket(completion, may_share)
        with self._changed:
            self._arrived += 1
        try:
            with self._changed:
                self._wait(ticket, lambda: self._has_room(completion))
                self._tickets.append(ticket)
                self._changed.notify_all()
            self._take_turn(ticket)
            yield ticket
        finally:
            with self._changed:
                self._arrived -= 1
                self._guides.last_left = completion.prompt.guide
                self._tickets = [other for other in self._tickets if other is not ticket]
                self._changed.notify_all()

    def note_start(self, ticket: Ticket) -> None:
        if ticket.has_started or not ticket.is_cleared:
            return
        with self._changed:
            ticket.has_started = True
            self._changed.notify_all()

    def _wait(self, ticket: Ticket, until: Callable[[], bool]) -> None:
        while not until():
            self._changed.wait(_POLL_SECONDS)
            ticket.completion.abort.check()

    def _has_room(self, completion: Completion) -> bool:
        """Whether a request can have a slot and its share of the cache. A request that is alone never waits.

        The slots share one cache, and the server fails them all if it fills.
        """
        has_a_slot = len(self._tickets) < min(self._count, completion.room.rows)
        has_cache = self._reserved_tokens() + completion.tokens <= self._context
        return not self._tickets or (has_a_slot and has_cache)

    def _reserved_tokens(self) -> int:
        return sum(ticket.completion.tokens for ticket in self._tickets)

    def _starting(self) -> list[Ticket]:
        return [ticket for ticket in self._tickets if ticket.is_cleared and not ticket.has_started]

    def _take_turn(self, ticket: Ticket) -> None:
        """Wait until the ticket is cleared. One at a time prepares the slots, for all that share its start."""

        def is_free() -> bool:
            return not self._is_preparing and not any(other.has_a_slot_waiting for other in self._starting())

        with self._changed:
            self._wait(ticket, lambda: ticket.is_cleared or is_free())
            if ticket.is_cleared:
                return
            self._is_preparing = True
        try:
            self._prepare(ticket)
        finally:
            with self._changed:
                self._is_preparing = False
                self._changed.notify_all()

    def _prepare(self, ticket: Ticket) -> None:
        prompt = ticket.completion.prompt
        holders = self.media.slots_for(prompt)
        # A copy of a shorter start would take the place of pictures that a slot has read.
        others = [other for other in self._gathered(ticket) if self.media.slots_for(other.completion.prompt) == holders]
        shared = best_start(prompt, [other.completion.prompt for other in others], self._marker)
        group = [ticket, *(others[at] for at in shared.sharers)] if shared else [ticket]
        has_media = any(other.completion.prompt.media for other in self._tickets)
        # The server empties idle slots by itself to make room for text, but not for media or for a copy.
        is_tight = (shared is not None or has_media) and self._surplus(self._used_slots()) > 0
        guide = self._guides.guide_to_load(prompt, is_alone=len(self._tickets) == 1)
        picks_a_slot = bool(shared or guide or holders) or is_tight
        if picks_a_slot:
            with self._changed:  # a slot that looks idle may be about to be taken
                self._wait(ticket, lambda: not self._starting())
        if is_tight:
            ticket.slot = self._make_room()
        if holders and (idle := holders.intersection(slot["id"] for slot in self._used_slots())):
            ticket.slot = max(idle)
        elif guide:
            self._load_guide(guide, ticket)
        if ticket.may_share:
            self._read_ahead(ticket, shared.prompt if shared else None)
        if shared:
            # If the copy fails, as on a full disk, each request reads the start for itself.
            with contextlib.suppress(OSError, ServerError):
                self._copy(ticket.slot, to=group[1:])
        with self._changed:
            for member in group:
                member.has_a_slot_waiting = picks_a_slot
                member.is_cleared = True

    def _gathered(self, ticket: Ticket) -> list[Ticket]:
        """Return the other tickets that might share a start, after waiting for those that are still being counted."""
        if not ticket.may_share or not is_worth_sharing(ticket.completion.prompt):
            return []
        end = time.monotonic() + _GATHER_SECONDS
        with self._changed:
            self._wait(ticket, lambda: self._arrived >= self.in_flight() or time.monotonic() > end)
            return [
                other for other in self._tickets if other is not ticket and other.may_share and not other.is_cleared
            ]

    def _load_guide(self, guide: Prompt, ticket: Ticket) -> None:
        """Put a guide into a slot, from the disk if its state is there and sound, or else by reading and saving it."""
        with contextlib.suppress(OSError, ServerError, IndexError), self._slot_file() as file:
            self._guides.copy_to(file, guide)
            slot = self._idle_slots()[0]["id"] if ticket.slot == ANY_SLOT else ticket.slot
            self._restore(file, slot)
            ticket.slot = slot
            return
        self._read_ahead(ticket, guide)
        with contextlib.suppress(OSError, ServerError), self._slot_file() as file:
            self._client.call(f"/slots/{ticket.slot}?action=save", {"filename": file.name})
            self._guides.keep(file, guide)

    def _copy(self, source: int, to: list[Ticket]) -> None:
        targets = [slot["id"] for slot in self._idle_slots() if slot["id"] != source]
        with self._slot_file() as file:
            self._client.call(f"/slots/{source}?action=save", {"filename": file.name})
            for ticket, target in zip(to, targets, strict=False):
                self._restore(file, target)
                ticket.slot = target

    def _restore(self, file: Path, slot: int) -> None:
        self.media.forget(slot)
        self._client.call(f"/slots/{slot}?action=restore", {"filename": file.name})

    @contextlib.contextmanager
    def _slot_file(self) -> Iterator[Path]:
        """Yield a path for a slot's state. That may hold the user's text, so its folder is private and gone at once."""
        self._folder.mkdir(mode=0o700)
        try:
            yield self._folder / "start"
        finally:
            shutil.rmtree(self._folder)

    def _idle_slots(self) -> list[Reply]:
        """Return the idle slots, the least recently used first. Those with a waiting request's pictures come last."""
        slots: list[Reply] = self._client.call("/slots")  # type: ignore[assignment]
        awaited = self._awaited()
        idle = (slot for slot in slots if not slot["is_processing"])
        return sorted(idle, key=lambda slot: (slot["id"] in awaited, slot.get("id_task", -1)))

    def _awaited(self) -> dict[int, int]:
        """Return the slots that waiting requests will take for their pictures, with the tokens reserved for each."""
        waiting = [ticket.completion for ticket in self._tickets if not ticket.is_cleared]
        return {max(slots): one.tokens for one in waiting if (slots := self.media.slots_for(one.prompt))}

    def _used_slots(self) -> list[Reply]:
        """Return the idle slots that still hold a prompt."""
        return [slot for slot in self._idle_slots() if slot.get("n_prompt_tokens")]

    def _surplus(self, idle: list[Reply]) -> int:
        awaited = self._awaited()
        held: int = sum(max(slot["n_prompt_tokens"] - awaited.get(slot["id"], 0), 0) for slot in idle)
        return held + self._reserved_tokens() - self._context if idle else 0

    def _make_room(self) -> int:
        """Empty the oldest idle slots until the requests fit, and return the slot that the next must take, if any.

        The newest slot is not emptied, since it may hold that request's start.
        """
        idle = self._used_slots()
        while len(idle) > 1 and self._surplus(idle) > 0:
            self._client.call(f"/slots/{idle.pop(0)['id']}?action=erase", {})
        return int(idle[0]["id"]) if self._surplus(idle) > 0 else ANY_SLOT
