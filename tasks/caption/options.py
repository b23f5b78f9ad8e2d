"""What LLM Caption Folder and `caption` can be told, beyond the question."""

import re
from dataclasses import dataclass

from ...core.declaring import Declared, option
from ...core.errors import InputError

EXISTING = ("skip", "overwrite", "append")
# A workflow is untrusted, and chooses much of a caption's text: it must not be able to write a script or a setting.
CAPTION_EXTENSION = re.compile(r"[\w-]{0,16}(?:txt|text|cap|tag|prompt)[\w-]{0,16}|json|md", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class CaptionOptions(Declared):
    trigger: str = option("", "Starts every caption, exactly and once.", typed_as="trigger_word")
    prefix: str = option("", "Text before the model's words.")
    suffix: str = option("", "Text after the model's words.")
    existing: str = option("skip", "What to do where a caption is already there.", choices=EXISTING)
    recursive: bool = option(default=False, tooltip="Also caption the folders inside.")
    write_metadata: bool = option(default=False, tooltip="Also write metadata.jsonl, with every file and its caption.")
    extension: str = option("txt", "The captions' extension, such as txt, caption or tags.", is_later=True)
    output_folder: str = option("", "Where the captions go. Blank puts each beside its image.", is_later=True)
    only: str = option(
        "", "Redoes just these, whatever they hold: names or patterns, such as a.png, IMG_*.", is_later=True
    )
    limit: int = option(0, "Captions only this many, as a trial. 0 is all.", between=(0, 10**6), is_later=True)
    max_words: int = option(
        0, "Ends the answer at a sentence or tag within this many words. 0 is off.", between=(0, 10**4), is_later=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "extension", self.extension.strip().lstrip("*.") or "txt")
        if not CAPTION_EXTENSION.fullmatch(self.extension):
            raise InputError(
                f"{self.extension!r} is not a caption's extension. Use json, md, or one that holds txt, text, cap, "
                "tag or prompt, such as caption or wdtags."
            )
