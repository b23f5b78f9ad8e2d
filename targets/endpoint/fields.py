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
# Gemini names no field when a model of its cannot do without reasoning.
_ABOUT_REASONING = re.compile(r"thinking|budget|reasoning|contains an invalid argument", re.IGNORECASE)
BOX = "answer"


def figures_for(kind: Kind, sampling: Sampling) -> dict[str, Json]:
    """The figures to send, under our own names for them."""
    values = {name: getattr(sampling, name) for name in _FIGURES}
    values["seed"] = short_seed(sampling.seed)
    return {name: value for name, value in values.items() if name in kind.always or value != getattr(Sampling, name)}


def wants_reasoning(completion: Completion) -> bool:
    return bool(dict(completion.prompt.switches)["enable_thinking"])


@dataclass
class OptionalFields:
    name: str  # the endpoint's name
    kind: Kind
    _refused: set[str] = field(default_factory=set)  # refused fields, by the server's names for them
    _refused_switches: list[Fields] = field(default_factory=list)
    _wants_strict: bool = False
    _takes_only_temperature: bool = False  # whether it refuses top_p beside a temperature

    def of(self, completion: Completion) -> Reply:
        sampling = completion.sampling
        length = _NEWER_LENGTH if _LENGTH in self._refused else _LENGTH
        ours: Reply = {
            length: sampling.max_new_tokens,
            "stream_options": {"include_usage": True},
            **figures_for(self.kind, sampling),
        }
        if ids := {str(token): bias for token, bias in sampling.logit_bias if isinstance(token, int)}:
            ours["logit_bias"] = ids
        if completion.schema:
            schema = json.loads(completion.schema)
            if self.boxes(completion):
                schema = _boxed(schema)
            strict = {"strict": True} if self._wants_strict else {}
            ours["response_format"] = {"type": "json_schema", "json_schema": {"name": BOX, "schema": schema, **strict}}
        if self._takes_only_temperature:
            ours.pop("top_p", None)
        ours |= self.kind.reasoning_on if wants_reasoning(completion) else self._reasoning_off()
        theirs = {self._spelt(name): value for name, value in ours.items()}
        return {name: value for name, value in theirs.items() if name not in self._refused}

    def boxes(self, completion: Completion) -> bool:
        """Whether the answer comes as the one field of an object."""
        if not completion.schema or "response_format" in self._refused or not self.kind.needs_an_object:
            return False
        return bool(json.loads(completion.schema).get("type") != "object")

    def learn(self, error: ServerError, sent: Reply) -> bool:
        """Learn from an error which fields to leave out or change. Returns whether another try is worth making."""
        about = str(error.details.get("param") or f"{error} {error.details.get('metadata', '')}")
        named = {name for name in sent if re.search(rf"\b{name}\b", about, re.IGNORECASE)}
        asks_for_newer_name = _NEWER_LENGTH in str(error) and _LENGTH in named
        if not asks_for_newer_name:  # any other complaint about the length is about its figure, and the field must stay
            named -= {_LENGTH, _NEWER_LENGTH}
        if error.status not in (400, 422):
            return False
        if self._learn_a_condition(str(error), sent, named):
            return True
        if not named and _ABOUT_REASONING.search(str(error)):
            named = {name for switch in self.kind.reasoning_off for name in switch if sent.get(name) == switch[name]}
        if not named:
            return False
        for switch in self.kind.reasoning_off:
            if _is_among(switch, sent, named):
                self._refused_switches.append(switch)
                named -= switch.keys()
                break
        self._refused |= named
        return True

    def _learn_a_condition(self, said: str, sent: Reply, named: set[str]) -> bool:
        """Learn Anthropic's conditions: no top_p beside a temperature, and only a strict schema."""
        if named >= {"temperature", "top_p"} and "both" in said:
            self._takes_only_temperature = True
            return True
        form = sent.get("response_format")
        if form and "strict" not in form["json_schema"] and re.search(r"\bstrict\b", said):
            self._wants_strict = True
            return True
        return False

    def warnings(self, completion: Completion) -> list[str]:
        sampling = completion.sampling
        server = f"The endpoint {self.name}"
        wanted = list(figures_for(self.kind, sampling))
        if sampling.logit_bias:
            wanted.append("logit_bias")
        refused = [name for name in wanted if self._spelt(name) in self._refused]
        unsure = [name for name in wanted if name not in {*STANDARD, *self.kind.always, *refused}]
        warnings = []
        if refused:
            warnings.append(f"{server} refused {', '.join(refused)}, so its own setting was used.")
        if self._takes_only_temperature and sampling.top_p != Sampling.top_p:
            warnings.append(f"{server} takes no top_p beside a temperature, so top_p was left out.")
        if unsure:
            warnings.append(f"{server} was sent {', '.join(unsure)}, which not every server applies.")
        if completion.schema and "response_format" in self._refused:
            warnings.append(f"{server} refused the schema, so the model was only asked to follow it.")
        if wants_reasoning(completion):
            if self.kind.reasoning_on.keys() <= self._refused:
                warnings.append(f"{server} refused enable_reasoning.")
        elif self._refused_switches and self._reasoning_off():
            warnings.append("This model's reasoning cannot be switched off, and counts towards max_new_tokens.")
        if any(isinstance(token, str) for token, _ in sampling.logit_bias):
            warnings.append("An endpoint takes logit_bias only for token ids, so the words were left out.")
        return warnings

    def _spelt(self, name: str) -> str:
        return self.kind.spellings.get(name, name)

    def _reasoning_off(self) -> Fields:
        return next((off for off in self.kind.reasoning_off if off not in self._refused_switches), {})


def _is_among(switch: Fields, sent: Reply, named: set[str]) -> bool:
    return all(name in named and sent[name] == value for name, value in switch.items())


def _boxed(schema: Reply) -> Reply:
    # References look definitions up from the root, so the definitions move out to the box.
    definitions: Reply = {key: schema.pop(key) for key in ("$defs", "definitions") if key in schema}
    return {"type": "object", "properties": {BOX: schema}, "required": [BOX], **definitions}
