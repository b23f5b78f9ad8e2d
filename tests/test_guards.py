"""Paths, keys and writes: what keeps a workflow in its place, and a user's files as they were."""

import stat

import pytest

from resident_llm.core.errors import InputError
from resident_llm.core.storage import write_atomically
from resident_llm.media.files import allowed_path


@pytest.mark.parametrize("typed", ["hop/x.txt", "hop/new/folder", "hop", "out/x.txt", "loop", "loop/x.txt"])
def test_no_link_leads_out_by_way_of_a_loop(tmp_path, typed):
    (allowed := tmp_path / "allowed").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "x.txt").write_text("private")
    for name, target in (("loop", "loop"), ("out", tmp_path / "elsewhere"), ("hop", "loop/../out"), ("near", "real")):
        (allowed / name).symlink_to(target)
    with pytest.raises(InputError, match=r"in a loop|outside the folders"):
        allowed_path(typed, [allowed])
    assert allowed_path("near/new.txt", [allowed]) == allowed / "real" / "new.txt"


def test_a_write_keeps_the_files_mode_and_its_link(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link").symlink_to("real")
    write_atomically(link, b"new")
    assert link.is_symlink() and real.read_bytes() == b"new" and stat.S_IMODE(real.stat().st_mode) == 0o600
