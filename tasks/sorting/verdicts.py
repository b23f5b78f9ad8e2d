"""Which images stay, from what is known about them, the rules and the user's rulings."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...core.errors import InputError
from ...dataset.items import Item
from ...dataset.picture import Picture
from ...media.sharpness import JUDGED_SIDE
from .findings import Finding, Findings, Rules

BLURRY = "blurry"
DUPLICATE = "duplicate"
UNWANTED = "fails criteria"
_BLURRY_ABOVE = 1.4  # sharp photos measure 0.3 to 1
_CRISP_BELOW = 0.5  # any less is aliasing or sharpening, not more detail
_AS_SHARP = 0.85  # a share of the sharpest's detail: the measure wavers by this much between copies
_AID_FOLDER = re.compile(r"(?:^|/)(?:masks?|controls?|conditioning)/", re.IGNORECASE)
_LOSSLESS = (".png", ".tif", ".tiff", ".bmp")


@dataclass
class SortVerdict:
    name: str
    stamp: str
    width: int
    height: int
    ruling: str
    reason: str = ""  # why it would be dropped
    detail: str = ""
    twin: str = ""  # the near duplicate that stays

    @property
    def is_dropped(self) -> bool:
        return self.ruling == "drop" or (bool(self.reason) and self.ruling != "keep")


def is_sorted(item: Item) -> bool:
    return not item.is_video and not _AID_FOLDER.search(item.name)


def current(findings: Findings, items: Sequence[Item]) -> dict[Item, Finding]:
    """Returns the findings of the files that have not changed since they were looked at."""
    found = {}
    for item in items:
        finding = findings.by_name.get(item.name)
        with contextlib.suppress(InputError):
            if finding and finding.stamp == Picture(item).stamp:
                found[item] = finding
    return found


def verdicts_of(findings: Mapping[Item, Finding], rules: Rules) -> list[SortVerdict]:
    verdicts = {item: _by_itself(item.name, finding, rules) for item, finding in findings.items()}
    groups = defaultdict(list)
    for item, finding in findings.items():
        # A dropped image must not be the best, or the whole group could go.
        if rules.duplicates and finding.group and not verdicts[item].is_dropped:
            groups[finding.group].append(item)
    for group in groups.values():
        best = _best_of({item: findings[item] for item in group}) if len(group) > 1 else group[0]
        for verdict in (verdicts[item] for item in group if item != best):
            verdict.reason = DUPLICATE
            verdict.detail = f"of {best.name}"
            verdict.twin = best.name
    return list(verdicts.values())


def is_blurry(finding: Finding, rules: Rules) -> bool:
    return rules.blurry and finding.blur > _BLURRY_ABOVE


def _by_itself(name: str, finding: Finding, rules: Rules) -> SortVerdict:
    verdict = SortVerdict(name, finding.stamp, width=finding.width, height=finding.height, ruling=finding.ruling)
    scores = {line: finding.scores[line] for line in rules.criteria if line in finding.scores}
    unmet = [f"{line} ({score:.2f})" for line, score in scores.items() if score < rules.threshold]
    if is_blurry(finding, rules):
        verdict.reason = BLURRY
    elif unmet:
        verdict.reason = UNWANTED
        verdict.detail = "; ".join(unmet)
    return verdict


def _best_of(group: Mapping[Item, Finding]) -> Item:
    """Picks the largest of the sharpest, then the better file, a real one, one with a caption, the shorter name."""

    def detail(finding: Finding) -> float:
        return min(max(finding.width, finding.height), JUDGED_SIDE) / max(finding.blur, _CRISP_BELOW)

    def merit(item: Item) -> tuple[int, ...]:
        finding = group[item]
        is_lossless = item.path.suffix.lower() in _LOSSLESS
        quality = finding.width * finding.height, is_lossless, finding.size
        return *quality, not item.path.is_symlink(), os.path.exists(item.caption), -len(item.name)

    sharpest = max(map(detail, group.values()))
    return max((item for item, finding in group.items() if detail(finding) >= _AS_SHARP * sharpest), key=merit)
