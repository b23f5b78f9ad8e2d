"""The optional fields of a request in OpenAI's protocol, less those that this server has refused."""

import json
import re
from dataclasses import dataclass, field

from ...backends.engine import Completion, short_seed
from ...backends.http.client import Reply, ServerError
from ...core.events import Json
from ...core.options import Sampling
from .kinds import STANDARD, Fields, Kind

_FIGURES = (
    "temperature", "top_p", "seed", "top_k", "min_p", "repetition_penalty", "presence_penalty", "frequency_penalty",
)  # fmt: skip
_LENGTH = "max_tokens"
_NEWER_LENGTH = "max_completion_tokens"
BOX = "answer"


def figures_for(kind: Kind, sampling: Sampling) -> dict[str, Json]:
    """By our names."""
    values = {name: getattr(sampling, name) for name in _FIGURES} | {"seed": short_seed(sampling.seed)}
    return {name: value for name, value in values.items() if name in kind.always or value != getattr(Sampling, name)}


def wants_reasoning(completion: Completion) -> bool:
    return bool(dict(completion.prompt.switches)["enable_thinking"])


@dataclass
class OptionalFields:
    name: str  # of the endpoint
    kind: Kind
    _refused: set[str] = field(default_factory=set)  # the server's names
    _refused_switches: list[Fields] = field(default_factory=list)

    def of(self, completion: Completion) -> Reply:
        sampling = completion.sampling
        ours: Reply = {
            _NEWER_LENGTH if _LENGTH in self._refused else _LENGTH: sampling.max_new_tokens,
            "stream_options": {"include_usage": True},
            **figures_for(self.kind, sampling),
        }
        if ids := {str(token): bias for token, bias in sampling.logit_bias if isinstance(token, int)}:
            ours["logit_bias"] = ids
        if completion.schema:
            schema = json.loads(completion.schema)
            shape = {"name": BOX, "schema": _boxed(schema) if self.boxes(completion) else schema}
            ours["response_format"] = {"type": "json_schema", "json_schema": shape}
        ours |= self.kind.reasoning_on if wants_reasoning(completion) else self._reasoning_off()
        theirs = {self._spelt(name): value for name, value in ours.items()}
        return {name: value for name, value in theirs.items() if name not in self._refused}

    def boxes(self, completion: Completion) -> bool:
        """Whether the answer comes as the one field of an object."""
        is_sent = completion.schema and "response_format" not in self._refused
        return (
            bool(is_sent) and self.kind.needs_an_object and json.loads(completion.schema or "").get("type") != "object"
        )

    def learn(self, error: ServerError, sent: Reply) -> bool:
        """Whether the error names fields that a request can do without."""
        about = str(error.details.get("param") or f"{error} {error.details.get('metadata', '')}")
        named = {name for name in sent if re.search(rf"\b{name}\b", about, re.IGNORECASE)}
        if _NEWER_LENGTH not in str(error) or _LENGTH not in named:  # otherwise it is the figure that is wrong
            named -= {_LENGTH, _NEWER_LENGTH}
        if error.status not in (400, 422) or not named:
            return False
        if switch := next((off for off in self.kind.reasoning_off if _is_among(off, sent, named)), None):
            self._refused_switches.append(switch)
            named -= switch.keys()
        self._refused |= named
        return True

    def warnings(self, completion: Completion) -> list[str]:
        sampling = completion.sampling
        server = f"The endpoint {self.name}"
        wanted = [*figures_for(self.kind, sampling), *["logit_bias"] * bool(sampling.logit_bias)]
        refused = [name for name in wanted if self._spelt(name) in self._refused]
        unsure = [name for name in wanted if name not in {*STANDARD, *self.kind.always, *refused}]
        findings = {
            f"{server} refused {', '.join(refused)}, so its own setting was used.": refused,
            f"{server} was sent {', '.join(unsure)}, which not every server applies.": unsure,
            f"{server} refused the schema, so the model was only asked to follow it.": (
                completion.schema and "response_format" in self._refused
            ),
            f"{server} refused enable_reasoning.": (
                wants_reasoning(completion) and self.kind.reasoning_on.keys() <= self._refused
            ),
            "This model's reasoning cannot be switched off, and counts towards max_new_tokens.": (
                not wants_reasoning(completion) and self._refused_switches and self._reasoning_off()
            ),
            "An endpoint takes logit_bias only for token ids, so the words were left out.": any(
                isinstance(token, str) for token, _ in sampling.logit_bias
            ),
        }
        return [warning for warning, holds in findings.items() if holds]

    def _spelt(self, name: str) -> str:
        return self.kind.spellings.get(name, name)

    def _reasoning_off(self) -> Fields:
        return next((off for off in self.kind.reasoning_off if off not in self._refused_switches), {})


def _is_among(switch: Fields, sent: Reply, named: set[str]) -> bool:
    return all(name in named and sent[name] == value for name, value in switch.items())


def _boxed(schema: Reply) -> Reply:
    definitions: Reply = {
        key: schema.pop(key) for key in ("$defs", "definitions") if key in schema
    }  # found from the root
    return {"type": "object", "properties": {BOX: schema}, "required": [BOX], **definitions}
