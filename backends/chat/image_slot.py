"""Where an image goes in a template that takes only strings, and may write the image's token by itself."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from .rendering import PROBE, Renderer

IMAGE_HERE = "\U0010fffd"  # stands for an image while the template runs
_USUAL_TOKENS = ("<image>", "<|image|>", "<|image_pad|>")


@dataclass(frozen=True)
class ImageSlot:
    token: str
    written: str  # the token, with whatever always stands around it

    def filled(self, text: str, marker: str) -> str:
        """Give each image a slot, and remove the slot that the template writes in each turn, image or not."""
        slot = self.written.replace(self.token, marker or self.token)
        # One image and one slot is what the template's makers meant, so the image goes where they put the slot.
        if text.count(IMAGE_HERE) == text.count(self.written) == 1:
            return text.replace(IMAGE_HERE, "").replace(self.written, slot)
        return text.replace(self.written, "").replace(IMAGE_HERE, slot)


def own_slot(renderer: Renderer, tokens: Collection[str], image_token: str) -> ImageSlot | None:
    """Find the image slot that a template writes by itself, if any.

    A GGUF does not name its image token, but a template that writes one tends to take it out of the user's text.
    """
    if not renderer.takes_strings:
        return None
    text = renderer.attempt([renderer.turn("user", PROBE)])
    present = sorted((token for token in tokens if token.strip() and token in text), key=len, reverse=True)

    def is_taken_out(token: str) -> bool:
        return PROBE in renderer.attempt([renderer.turn("user", PROBE[:2] + token + PROBE[2:])])

    found = (token for token in present if token in (image_token, *_USUAL_TOKENS) or is_taken_out(token))
    token = next(found, "")
    if not token:
        return None
    any_token = "|".join(map(re.escape, present))
    own = re.escape(token)
    slot = re.search(rf"(?:(?:{any_token}){own}(?:{any_token})|{own})\s*(?={PROBE})", text)
    return ImageSlot(token, slot[0] if slot else token)
