"""What LLM Sort Folder and `sort` can be told, beyond the criteria."""

from dataclasses import dataclass

from ...core.declaring import Declared, option


@dataclass(frozen=True, repr=False)
class SortOptions(Declared):
    threshold: float = option(0.5, "An image stays if every line scores at least this.", between=(0, 1), step=0.05)
    duplicates: bool = option(default=True, tooltip="Of near duplicates, only the sharpest and largest stays.")
    blurry: bool = option(default=True, tooltip="Drops images in which nothing is sharp.")
    apply: bool = option(
        default=False, tooltip="Moves what is dropped to a folder beside this one. Off, it only gives the verdicts."
    )
    recursive: bool = option(default=False, tooltip="Also sort the folders inside.")
