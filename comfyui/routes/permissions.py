"""What the owner allows: folders for workflows, and Modal's costs."""

from pathlib import Path

from ...core.errors import InputError
from ...core.settings import change_setting, load_settings, save_setting
from .bodies import Body
from .registry import Reply, Who, route
from .residents import status


class FolderChoice(Body):
    folder: str
    allowed: bool = True


class Agreement(Body):
    agreed: bool


@route("POST", who=Who.OWNER)
def allow_folder(body: FolderChoice) -> Reply:
    typed = body.folder.strip().strip('"')
    if body.allowed:
        folder = _allowable(typed)
        change_setting("allowed_folders", lambda: list(dict.fromkeys([*load_settings().allowed_folders, folder])))
    else:
        change_setting("allowed_folders", lambda: [each for each in load_settings().allowed_folders if each != typed])
    return status()


@route("POST", who=Who.OWNER)
def modal_consent(body: Agreement) -> Reply:
    save_setting("modal_consent", body.agreed)
    return status()


def _allowable(typed: str) -> str:
    if not typed.isprintable() or not Path(typed).is_absolute() or not Path(typed).is_dir():
        raise InputError(f"{typed!r} is not the full path of a folder on this machine.")
    folder = Path(typed).resolve()
    if folder.parent == folder:
        raise InputError("That would let any workflow use the whole disk. Choose the dataset's own folder.")
    return str(folder)
