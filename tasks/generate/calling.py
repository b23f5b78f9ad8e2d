"""One item's tool calls. They run here, on the user's machine, wherever the model is."""

from dataclasses import replace

from ...core import limits
from ...core.encodings import encodable
from ...core.events import Answer, Json, Reasoning, Result, Warned
from ...core.values import Chat, Round, ToolCall
from ...tools.document_search import only_named
from ...tools.toolbox import DOCUMENTS, Toolbox
from ..asking import Steps
from ..question import Question

_MOST_TOLD = 200  # the characters of a result that a warning quotes
_SUMMED = ("output_tokens", "reasoning_tokens", "generation_seconds")


class Calling:
    def __init__(self, toolbox: Toolbox, question: Question) -> None:
        self._toolbox = toolbox
        self._offered = toolbox.offered(question.documents)
        self._rounds: tuple[Round, ...] = ()
        self._has_calls_left = True
        self._records: list[Json] = []
        self._earlier: list[Result] = []
        self._warnings: list[str] = []
        if DOCUMENTS in toolbox.options.tools:
            question = replace(question, documents=[only_named(document) for document in question.documents])
        self.question = replace(question, tools=tuple(one.tool for one in self._offered.values()))

    def follow(self, first: "Calling", result: Result | None) -> None:
        """Takes over the calls of the item's first variation, and makes none. `result` is that variation's, if any."""
        records = result.metadata.get("tool_calls") if result else first._records
        calls = result.calls if result else tuple(call for one in first._rounds for call in one.calls)
        self._records = [*records] if isinstance(records, list) else []
        self._rounds = (Round(calls),) if calls else ()
        self._warnings = [*first._warnings]
        self._has_calls_left = False

    def with_its_calls(self, result: Result) -> Result:
        return replace(result, metadata={**result.metadata, "tool_calls": self._records})

    def tell_of_its_calls(self) -> None:
        for call in (call for one in self._rounds for call in one.calls):
            outcome = call.result[:_MOST_TOLD]
            self._toolbox.watcher.emit(Warned(f"{call.name} was called with {call.arguments}, and gave: {outcome}"))

    def send(self, request: Chat) -> Steps[Result]:
        """Runs the model's calls until it answers. A further try goes on from the calls that were made."""
        most = self._toolbox.options.max_calls
        while True:
            request = replace(request, rounds=self._rounds, tools=request.tools if self._has_calls_left else ())
            result = yield request
            if not result.calls:
                return self._completed(request, result)
            self._earlier.append(result)
            allowed = result.calls[: most - len(self._records)] if self._has_calls_left else ()
            earlier = self._rounds
            made: tuple[ToolCall, ...] = ()
            for call in allowed:  # each is noted at once, since the next may fail
                made += (self._run(call),)
                self._rounds = (*earlier, Round(made, thought=result.reasoning))
            if len(made) < len(result.calls):
                self._has_calls_left = False
                self._warnings.append(
                    f"The model wanted more calls than max_calls ({most}), and had to answer without them."
                )

    def _run(self, call: ToolCall) -> ToolCall:
        call = replace(call, arguments=encodable(call.arguments))
        name = self._offered[call.name].listed_as if call.name in self._offered else call.label
        text, is_error = self._toolbox.run(call, self._offered)
        most = limits.TOOL_RESULT_CHARACTERS
        if len(text) > most:
            self._warnings.append(f"{name} returned {len(text):,} characters, and the model got the first {most:,}.")
            text = f"{text[:most]}\n[The other {len(text) - most:,} characters are left out. Ask for less to see them.]"
        if is_error:
            self._warnings.append(f"A call of {name} failed: {text[:200]}")
        self._records.append({"name": name, "arguments": call.fields, "result": text, "is_error": is_error})
        return replace(call, result=f"Error: {text}" if is_error else text)

    def _completed(self, request: Chat, last: Result) -> Result:
        results = [*self._earlier, last]
        reasoning = "\n\n".join(result.reasoning for result in results if result.reasoning)
        calls = request.calls
        totals: dict[str, Json] = {key: _total(results, key) for key in _SUMMED}
        whole = replace(
            last,
            parts=(Reasoning(reasoning), *calls, Answer(last.response)),
            metadata={**last.metadata, **totals, "tool_calls": self._records},
        )
        for warning in dict.fromkeys(self._warnings):
            whole = whole.with_warning(warning)
        return whole


def _total(results: list[Result], key: str) -> float:
    return round(sum(figure for result in results if isinstance(figure := result.metadata[key], int | float)), 4)
