"""Presets: instructions kept in TOML files, ours and the user's."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..core.checks import require_choice
from ..core.errors import InputError, SettingsError
from ..core.settings import PACK_FOLDER, read_toml, settings_path

NO_PRESET = "none"
_OUTPUTS = ("text", "paragraph", "tags")
_PREAMBLE = re.compile(
    r"(?:(?:sure|certainly|of course|okay|absolutely)\b[,.!]\s*)?(?:here(?:'s|’s| is| are)\b[^:\n]{0,120}:\s*)?"
    r"(?:[#*\s]*(?:\w+ )?(?:prompt|caption|description|tags)\**:\**\s*)?",
    re.IGNORECASE,
)
_AFTERWORD = re.compile(r"\n\s*\n(?:let me know|i hope|feel free|would you like)\b.*", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Preset:
    instruction: str = ""
    system: str = ""
    output: str = "text"  # paragraph and tags are cleaned for a text encoder
    needs_material: bool = False

    def tidy(self, answer: str) -> str:
        if self.output == "text":
            return answer
        fenced = re.search(r"```[\w-]*\n(.*?)(?:```|$)", answer, re.DOTALL)
        text = _AFTERWORD.sub("", _PREAMBLE.sub("", (fenced[1] if fenced else answer).strip(), count=1))
        text = text.replace("**", "").strip().strip("`")
        if quoted := re.fullmatch(r'"([^"]*(?:(?<=\s)"[^"]*"[^"]*)*)"?|“([^“”]*)”', text):
            text = quoted[1] or quoted[2] or ""
        lines = [re.sub(r"^\s*(?:[-*•]|\d+[.)])\s+", "", line) for line in text.splitlines()]
        if self.output == "tags":
            tags = (tag.strip(' ."') for line in lines for tag in line.split(","))
            return ", ".join(dict.fromkeys(filter(None, tags))) or answer
        return " ".join(" ".join(lines).split()) or answer


def user_presets_folder() -> Path:
    return settings_path().parent / "presets"


def preset_files() -> dict[str, Path]:
    """A user's file of the same name replaces ours."""
    folders = (PACK_FOLDER / "presets", user_presets_folder())
    return {path.stem: path for folder in folders for path in sorted(folder.glob("[!.]*.toml"))}


def load_preset(name: str) -> Preset:
    if name == NO_PRESET:
        return Preset()
    if (path := preset_files().get(name)) is None:
        raise InputError(
            f"There is no preset {name!r}. Choose one of {', '.join(preset_files())}, or put {name}.toml in "
            f"{user_presets_folder()}."
        )
    fields = read_toml(path).unwrap()
    if fields.keys() - {"instruction", "system", "output"} or not all(
        isinstance(text, str) for text in fields.values()
    ):
        raise SettingsError(f"{path} may hold only instruction, system and output, each as text in quotes.")
    require_choice(f"output in {path}", fields.get("output", "text"), _OUTPUTS)
    return Preset(**{key: text.strip() for key, text in fields.items()}, needs_material=True)
