"""The writings of one order, one for each take."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from ...core.values import Part, Text
from ...core.watcher import Watcher
from ..question import Lazy
from .brief import Brief
from .choices import with_choices_made
from .order import Order
from .writing import Writing


def variations(order: Order, brief: Brief, plan: Sequence[str], watcher: Watcher) -> list[Writing]:
    def labelled(number: int, picture: Lazy) -> list[Part]:
        return [Text(f"{brief.label(number)}:"), *picture(), Text("\n")]

    media = [functools.partial(labelled, number, picture) for number, picture in enumerate(order.pictures, 1)]
    writings = []
    for variation, (question, take) in enumerate(zip(order.question.variations(len(plan)), plan, strict=True)):
        own = replace(
            question,
            prompt=with_choices_made(order.question.prompt, seed=order.question.sampling.seed, variation=variation),
            preset=order.guide,
            media=media,
            warnings=order.question.warnings if take else question.warnings,  # takes differ at any temperature
        )
        writings.append(Writing(own, replace(brief, take=take or brief.take), watcher, order.staging.readings))
    return writings
