"""Presets: instructions kept in TOML files, ours and the user's."""

from dataclasses import dataclass, field
from pathlib import Path

from ..core.checks import require_choice
from ..core.errors import InputError, SettingsError
from ..core.settings import PACK_FOLDER, read_toml, settings_path
from .tidying import Tidied, tidy

NO_PRESET = "none"
_OUTPUTS = ("text", "paragraph", "tags")


@dataclass(frozen=True)
class Preset:
    instruction: str = ""
    system: str = ""
    output: str = "text"  # paragraph and tags are cleaned for a text encoder
    needs_material: bool = False
    name: str = field(default=NO_PRESET, repr=False)

    def tidy(self, answer: str) -> Tidied:
        if self.output == "text":
            return Tidied(answer)
        tidied = tidy(answer, as_tags=self.output == "tags")
        is_wanted = not tidied.text and "negative" in f"{self.name} {self.instruction}".lower()
        return Tidied(tidied.negative) if is_wanted else tidied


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
    return Preset(**{key: text.strip() for key, text in fields.items()}, needs_material=True, name=name)
