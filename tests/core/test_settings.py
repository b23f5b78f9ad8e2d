"""Settings as people really save them."""

import pytest

from resident_llm.core.errors import SettingsError
from resident_llm.core.settings import Endpoint, load_settings, save_setting, settings_path


@pytest.fixture
def write_settings(home):
    settings_path().parent.mkdir()
    return lambda text, encoding="utf-8": settings_path().write_bytes(text.encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_as_notepad_saves_them_survive_a_change(write_settings, encoding):
    write_settings(
        "# Zoë's\r\nallowed_folders = ['D:\\données']\r\n[endpoints.lm]\r\nurl = 'http://127.0.0.1:1/v1/'\r\n", encoding
    )
    save_setting("modal_consent", True)
    settings = load_settings()
    assert (settings.allowed_folders, settings.modal_consent) == (("D:\\données",), True)
    assert settings.endpoints == {"lm": Endpoint("http://127.0.0.1:1/v1")} and "# Zoë's" in settings_path().read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("resident_limt = 2", "Did you mean 'resident_limit'"),
        ("resident_limit = 0", "1 or more"),
        ("resident_limit = 1.5", "whole number"),
        ("download_limit_gib = nan", "must be a number"),
        ('modal_consent = "false"', "true or false"),
        ('llama_server = "C:\\Users\\a"', "single quotes"),
        ('llama_server = "C:\\tools\\new"', "single quotes"),
        ("[endpoints.a]\nkey = 'secret'", "a url"),
    ],
)
def test_a_wrong_setting_is_named(write_settings, text, reason):
    write_settings(text)
    with pytest.raises(SettingsError, match=reason) as raised:
        load_settings()
    assert "secret" not in str(raised.value).replace(str(settings_path()), "")


def test_the_environment_outranks_the_file(write_settings, monkeypatch):
    write_settings("resident_limit = 5\nbatch_size = 4")
    monkeypatch.setenv("RESIDENT_LLM_RESIDENT_LIMIT", "2")
    assert (load_settings().resident_limit, load_settings().batch_size) == (2, 4)
    monkeypatch.setenv("RESIDENT_LLM_RESIDENT_LIMIT", "two")
    with pytest.raises(SettingsError, match="RESIDENT_LLM_RESIDENT_LIMIT"):
        load_settings()
