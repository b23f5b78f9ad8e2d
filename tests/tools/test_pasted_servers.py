"""MCP servers as their instructions give them, and the keys in those."""

import json

import pytest

from resident_llm.core.errors import InputError
from resident_llm.core.settings import McpServer
from resident_llm.tools.mcp_pasted import server_fields

NPX = {"command": "npx", "args": ["-y", "files"]}


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        ("$ npx -y \\\r\n  files", NPX),
        ("npx -y ^\n files", NPX),
        (
            r'"C:\Program Files\a.exe" --dir="C:\My Notes"',
            {"command": r"C:\Program Files\a.exe", "args": [r"--dir=C:\My Notes"]},
        ),
        (
            r'A="b c" run -e K="x#z" My\ Notes',
            {"command": "run", "args": ["-e", "K=x#z", "My Notes"], "env": {"A": "b c"}},
        ),
        (f"```json\n{json.dumps({'mcpServers': {'a': NPX}, 'preferences': {'x': {}}})}\n```", NPX),
        ('{"mcpServers": {"a": {"serverUrl": "https://example.org/mcp"}}}', {"url": "https://example.org/mcp"}),
    ],
)
def test_it_is_read_as_it_is_meant(pasted, expected):
    assert McpServer.filled(server_fields(pasted)) == McpServer.filled(expected)


@pytest.mark.parametrize(
    ("pasted", "said"),
    [
        (r'{"command": "C:\Users\me"}', "not valid JSON.*of a path"),
        (r'{"command": "D:\notes\temp"}', "would be misread"),
        ('{"command": "a", "env": {"KEY": "${input:k}"}}', "real value in place of"),
        ('{"command": "a", "cwd": "/b"}', "cwd is not supported"),
        ('a "b', "not closed"),
    ],
)
def test_what_would_be_misread_is_refused(pasted, said):
    with pytest.raises(InputError, match=said):
        server_fields(pasted)


@pytest.mark.parametrize(
    "fields",
    [
        {"args": ["--header", "Authorization: Bearer made-up"]},
        {"args": ["--api-key=made-up"]},
        {"args": ["postgresql://me:made-up@localhost/a"]},
        {"env": {"DATABASE_URL": "postgresql://me:made-up@localhost/a"}},
        {"env": {"GITHUB_PAT": "made-up"}},
        {"env": {"OPENAPI_MCP_HEADERS": '{"Authorization": "Bearer made-up"}'}},
        {"command": "", "url": "https://example.org/mcp?apiKey=made-up&a=b"},
    ],
    ids=str,
)
def test_a_key_is_known_and_a_folder_is_none(fields):
    server = McpServer.filled({"command": "a", **fields, "env": {"NOTES": "/my/notes", **fields.get("env", {})}})
    assert "made-up" in server.secrets and "/my/notes" not in server.secrets
