"""What a run does once its captions are saved: metadata.jsonl, the trainer's file, and the check of claims."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from ...core.encodings import certain_text
from ...core.errors import InputError, RemoteError, UnsupportedError
from ...core.watcher import Watcher
from ...dataset import metadata_file
from ...dataset.export import export
from ...dataset.items import Item
from ...dataset.options import NO_TRAINER
from ...dataset.parts import lacks_trigger
from ...dataset.report_lines import named
from ...dataset.store import Store
from ...dataset.versions import METADATA, Step
from ...pipeline import Pipeline
from .claim_check import ClaimCheck
from .recipe import Recipe
from .report import Report


@dataclass(frozen=True)
class Finishing:
    store: Store
    recipe: Recipe
    step: Step
    report: Report
    watcher: Watcher
    claim_check: ClaimCheck | None

    def run(self, items: Sequence[Item], chosen: Sequence[Item], pipeline: Pipeline) -> None:
        options = self.recipe.options
        if options.trigger.strip():
            self._name_those_without_the_trigger(items)
        if options.write_metadata:
            self._write_metadata(items)
        if options.export_for != NO_TRAINER:
            with self.report.about("export_for", self.watcher):
                captions, _ = saved_captions(self.store, items)
                self.report.notes += export(self.store, options.export_for, items, captions, self.step)
        if self.claim_check:
            self._check_claims(self.claim_check, chosen, pipeline)
        elif options.check_claims:
            self.report.notes.append("check_claims was left out: it checks descriptions, not instructions or JSON.")

    def _name_those_without_the_trigger(self, items: Sequence[Item]) -> None:
        trigger = self.recipe.options.trigger
        captions, _ = saved_captions(self.store, items)
        if names := [name for name, text in captions.items() if lacks_trigger(text, trigger)]:
            self.report.notes.append(
                f"Lack the trigger word {trigger} ({len(names)}): {named(names)}. In Review, Add trigger mends them."
            )

    def _write_metadata(self, items: Sequence[Item]) -> None:
        with self.report.about(METADATA, self.watcher):
            captions, unreadable = saved_captions(self.store, items)
            if unreadable:
                self.report.notes.append(f"Not UTF-8, and so left out of {METADATA}: {named(unreadable)}.")
            metadata_file.export(self.store, captions, self.step)

    def _check_claims(self, check: ClaimCheck, items: Sequence[Item], pipeline: Pipeline) -> None:
        try:
            check.run(items, pipeline)
        except (UnsupportedError, RemoteError) as error:  # the captions are saved, and their report is still due
            return self.report.add_problem("check_claims", error, self.watcher)
        doubts = f"Review marks doubtful ones in {len(check.doubtful)}: {named(sorted(check.doubtful))}."
        self.report.notes.append(
            f"Checked the claims of {len(check.checked)}. {doubts if check.doubtful else 'None is doubtful.'}"
        )
        for reason in dict.fromkeys(check.unchecked.values()):
            names = [name for name, why in check.unchecked.items() if why == reason]
            self.report.notes.append(f"Not checked ({len(names)}): {named(names)}. {reason}")


def saved_captions(store: Store, items: Sequence[Item]) -> tuple[dict[str, str], list[str]]:
    """Returns the captions by their items' names, and the names of the items whose caption is not UTF-8."""
    texts: dict[str, str | None] = {}
    for item in items:
        with contextlib.suppress(InputError):
            item.require_usable()
            texts[item.name] = certain_text(store.bytes_of(item.caption))
    return {name: text for name, text in texts.items() if text}, [name for name, text in texts.items() if text is None]
