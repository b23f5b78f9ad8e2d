"""`caption`."""

import argparse
from pathlib import Path

from ..core.options import MediaOptions
from ..tasks.dataset.files import Dataset
from ..tasks.dataset.options import CaptionOptions
from ..tasks.dataset.recipe import Recipe
from ..tasks.dataset.run import Captioner
from ..tasks.dataset.store import Store
from ..tasks.dataset.undo import undo
from ..tasks.presets import NO_PRESET
from .asking import asking_flags, question_of
from .flags import Commands, add_options, job_of, typed_text
from .session import Session


def add_to(commands: Commands) -> None:
    caption = commands.add_parser("caption", parents=[asking_flags()], help="caption a folder of images and videos")
    caption.add_argument("folder", type=Path)
    about = {name: option.tooltip for name, option in CaptionOptions.options().items()}
    caption.add_argument(
        "--prompt",
        type=typed_text,
        default="",
        help="Added to --preset, and may hold {tags}, {filename} and {folder}. With neither, caption-detailed is used.",
    )
    caption.add_argument("--trigger", type=typed_text, default="", dest="trigger_word", help=about["trigger_word"])
    caption.add_argument("--recursive", action="store_true", help=about["recursive"])
    caption.add_argument("--metadata", action="store_true", dest="write_metadata", help=about["write_metadata"])
    caption.add_argument("--output-folder", default="", help=about["output_folder"])
    caption.add_argument("--only", action="append", default=[], help=about["only"])
    add_options(
        caption, CaptionOptions, "captions", ("prefix", "suffix", "existing", "extension", "limit", "max_words")
    )
    caption.add_argument("--undo", action="store_true", help="Takes back the last run, and captions nothing.")
    caption.set_defaults(action=_caption)


def _caption(arguments: argparse.Namespace, session: Session) -> int:
    options = CaptionOptions().with_typed({**vars(arguments), "only": "\n".join(arguments.only)})
    dataset = Dataset.named(str(arguments.folder), options, allowed=None)
    if arguments.undo:
        with Store(dataset, session.watcher) as store:
            session.say(str(undo(store)))
        return 0
    question = question_of(arguments, NO_PRESET if arguments.prompt.strip() else "caption-detailed")
    recipe = Recipe(job_of(arguments), question, options, MediaOptions().with_typed(vars(arguments)))
    captioner = Captioner(dataset, recipe, session.watcher)
    try:
        captioner.run(session.pipeline)
    finally:
        if captioner.report.is_finished or captioner.report.waiting:
            session.say(str(captioner.report))
    return 1 if captioner.report.problems else 0
