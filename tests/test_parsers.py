"""The parsers that we wrote give a value or an error of ours. `--hypothesis-profile=fuzz` runs them for minutes."""

import contextlib
import io
import json
import struct

from hypothesis import example, given
from hypothesis import strategies as st
from support import samples

from resident_llm.core.errors import InputError, ModelError
from resident_llm.media.pdf import page_numbers
from resident_llm.models.gguf import read_header
from resident_llm.models.references import OnHub, parse_reference
from resident_llm.models.shapes import shape_of_header
from resident_llm.structured.json_fields import as_boolean, as_number, as_text, pick
from resident_llm.structured.schemas import parse_schema

GGUF = samples.gguf_file()[:900]
_ODD = ["0", "1", "7", "-", "٣", "²", "9" * 400, "9" * 5000, " ", " " * 2000, "\n", "\0", "\ud800", "é"]


def texts(*pieces):
    return st.lists(st.sampled_from([*pieces, *pieces, *_ODD]) | st.text(max_size=2), max_size=12).map("".join)


def _string(text):
    return struct.pack("<Q", len(text)) + text.encode()


_VALUES = st.sampled_from(
    [
        *(struct.pack("<Ii", 5, number) for number in (-9, -1, 0, 1, 2**31 - 1)),
        *(struct.pack("<If", 6, number) for number in (0.5, float("nan"), float("inf"))),
        struct.pack("<IQ", 10, 2**63),
        struct.pack("<I", 8) + _string("llama"),
        struct.pack("<IIQ", 9, 8, 1) + _string("a"),
        struct.pack("<IIQii", 9, 5, 2, 0, 3),
        struct.pack("<IIQ", 9, 5, 0),
    ]
)
_KEYS = st.sampled_from(
    [
        "general.architecture",
        *(f"tokenizer.ggml.{key}" for key in ("tokens", "token_type", "bos_token_id")),
        *(f"llama.{key}" for key in ("block_count", "embedding_length", "context_length", "expert_count")),
        *(f"llama.attention.{key}" for key in ("head_count", "head_count_kv", "key_length", "sliding_window")),
        *(f"llama.{key}" for key in ("full_attention_interval", "ssm.state_size", "attention.sliding_window_pattern")),
    ]
)


@st.composite
def headers(draw):
    """A sound one with bytes changed, or a well-formed one with odd values."""
    if draw(st.booleans()):
        data = bytearray(GGUF)
        for at, patch in draw(st.lists(st.tuples(st.integers(0, 899), st.binary(min_size=1, max_size=8)), max_size=4)):
            data[at : at + len(patch)] = patch
        return bytes(data) + bytes(draw(st.sampled_from([0, 4096])))
    values = {"general.architecture": struct.pack("<I", 8) + _string("llama"), **draw(st.dictionaries(_KEYS, _VALUES))}
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(values)) + b"".join(_string(k) + v for k, v in values.items())


@given(headers())
def test_gguf_headers(data):
    with contextlib.suppress(ModelError):
        header = read_header(io.BytesIO(data).read, "a.gguf")
        assert header.file_bytes >= 24 and shape_of_header(header).cache_bytes(4096, 2) >= 0


@given(
    texts(
        "a: ", "b:", "list", " of ", "list of " * 2000, "text", "integer ", "number ", "..", " to ", "|", "# ", "\n  "
    )
)
@example("a: number 0.." + "9" * 400)
@example("a: integer 0.." + "9" * 5000)
def test_field_lines(text):
    with contextlib.suppress(InputError):
        schema = json.loads(parse_schema(f"first\n{text}"))
        assert json.dumps(schema, allow_nan=False) and schema["required"] == list(schema["properties"])


@given(
    texts(
        "https://huggingface.co/", "hf.co/", "a/b", "/", "@", ":", "[", "..", "%2F", "%00", "/blob/", "x.gguf", "local:"
    )
)
@example("hf.co//[")
@example("hf.co/a/b/blob/main/%00.gguf")
def test_model_references(text):
    with contextlib.suppress(InputError):
        if isinstance(reference := parse_reference(text), OnHub):
            assert reference.repository.count("/") == 1 and ".." not in reference.repository + reference.revision
            assert reference.quantization.isprintable()


@given(texts(",", ";", "-", "–", "2-", "10"))
def test_page_ranges(text):
    with contextlib.suppress(InputError):
        numbers = page_numbers(text, 10, "a.pdf")
        assert numbers and numbers == sorted(set(numbers) & set(range(1, 11)))


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts("a", "1.5") | st.just(10**400),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "0", ""]), inner),
    max_leaves=5,
).map(json.dumps)


@given(_JSON | texts("[", "[" * 600, "]" * 600, "```\n", "1e999"), texts("a", ".", "[", "]", "$", "*"))
@example("[1]", "9" * 5000)
@example("9" * 400, "")
@example("[" * 900 + "]" * 900, "")
def test_json_paths(document, path):
    with contextlib.suppress(InputError):
        value = pick(document, path)
        assert isinstance(as_text(value), str) and as_boolean(value) in (None, True, False)
        assert (number := as_number(value)) is None or abs(round(number) - float(number)) <= max(abs(number), 1)
