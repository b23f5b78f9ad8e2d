"""Changing a saved endpoint. No server is asked."""

import pytest

from resident_llm.core.errors import InputError
from resident_llm.core.settings import Endpoint, load_settings
from resident_llm.targets.endpoint import setup

SAVED = "https://one.invalid/v1"


@pytest.mark.parametrize(
    ("url", "key", "expected"),
    [
        ("", None, Endpoint(SAVED, "old")),
        ("", "new", Endpoint(SAVED, "new")),
        ("", "", Endpoint(SAVED, "")),
        ("https://one.invalid/api/v1/", None, Endpoint("https://one.invalid/api/v1", "old")),
        ("https://two.invalid", "new", Endpoint("https://two.invalid/v1", "new")),
    ],
)
def test_what_is_not_given_stays(home, url, key, expected):
    setup.add("paid", SAVED, "old")
    setup.change("paid", url=url, key=key)
    assert load_settings().endpoints["paid"] == expected


@pytest.mark.parametrize("moved", ["https://two.invalid/v1", "http://one.invalid/v1"])
@pytest.mark.parametrize(("url", "key"), [(SAVED, "old"), ("https://me:secret@one.invalid/v1", "")])
def test_a_key_or_a_login_follows_to_no_other_machine_nor_to_an_open_line(home, url, key, moved):
    setup.add("paid", url, key)
    with pytest.raises(InputError, match="not sent to a new address"):
        setup.change("paid", url=moved, key=None)
    assert load_settings().endpoints["paid"] == Endpoint(url, key)
