"""Constrained decoding with llguidance, for engines that hand us their logits."""

from typing import TYPE_CHECKING

from ...core.errors import EngineError, UnsupportedError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Free whitespace lets a small model fill the whole answer with line breaks.
JSON_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "coerce_one_of": True}
_ERROR_CHARACTERS = 500


class Constraint:
    def __init__(self, tokens: object, schema: str) -> None:
        from llguidance import LLMatcher

        grammar = LLMatcher.grammar_from_json_schema(schema, overrides=JSON_LAYOUT)
        self._matcher = LLMatcher(tokens, grammar, log_level=0)
        if self._matcher.is_error():
            raise UnsupportedError(f"This engine cannot follow the schema: {self._error()}")

    def forbidden(self, vocabulary: int) -> "NDArray[np.bool_]":
        import numpy as np  # imported late, since it would hold up the start of every llama-server

        allowed = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        return np.logical_not(np.unpackbits(allowed, count=vocabulary, bitorder="little"))

    def accept(self, token: int) -> None:
        if not self._matcher.consume_token(token):
            raise EngineError(f"The schema could not be followed: {self._error()}")

    def _error(self) -> str:
        return str(self._matcher.get_error()[:_ERROR_CHARACTERS])
