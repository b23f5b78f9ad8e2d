"""The manual's pages, for the sidebar's links. They are read from the pack, so that they work offline."""

from ...core.checks import require_choice
from ...core.commands import PACK_FOLDER
from .bodies import Body
from .registry import Reply, Who, route


class ManualPage(Body):
    page: str


@route("GET", who=Who.ANYONE)
def manual(body: ManualPage) -> Reply:
    pages = {path.stem: path for path in (PACK_FOLDER / "docs").glob("*.md")}
    require_choice("page", body.page, sorted(pages))
    return {"markdown": pages[body.page].read_text("utf-8")}
