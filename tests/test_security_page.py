"""SECURITY.md is a list that reviewers rely on, so the source may not outgrow it."""

import re

from support import ROOT
from test_shape import SOURCES

PAGE = (ROOT / "SECURITY.md").read_text("utf-8")
TEXTS = {path.as_posix(): (ROOT / path).read_text("utf-8") for path in SOURCES}


def test_every_route_is_listed_with_its_permission():
    declared = re.findall(r'@route\("\w+", who=Who\.(ANYONE|OWNER).*\ndef (\w+)', "".join(TEXTS.values()))
    rows = re.findall(r"^\| (Anyone|Owner) \|([^|]+)", PAGE, re.MULTILINE)
    assert sorted((who.upper(), name) for who, names in rows for name in re.findall(r"\w+", names)) == sorted(declared)


def test_every_file_that_starts_a_program_is_listed():
    starts = r"subprocess\.(Popen|run|check_\w+|call)\(|ProcessTree\(|os\.(system|exec\w+)\("
    listed = tuple(re.findall(r"`([\w/.]+)` \|$", PAGE, re.MULTILINE))
    starting = [name for name, text in TEXTS.items() if re.search(starts, text)]
    assert len(starting) > 5 and [name for name in starting if not name.startswith(listed)] == []
