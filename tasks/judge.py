"""LLM Judge's work: how well each image meets each criterion, as the model's probability of saying yes."""

import contextlib
import re
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field

from ..core.errors import AnswerError, InputError, LLMError
from ..core.events import Result
from ..core.values import Job
from ..core.watcher import Watcher
from ..pipeline import Pipeline
from ..prompts.criteria import Check, checks_for
from ..prompts.protecting import protect, require_idea_size
from .asking import Aside, Done, Steps, outcomes, results
from .question import Lazy
from .verify import shares_of_yes, yes_or_no
from .write.parts import parts_of

_MOST_CRITERIA = 64


@dataclass(frozen=True)
class Verdict:
    name: str
    lines: dict[str, float]  # each criterion's score. Empty for an image that failed
    result: Result
    checks: Mapping[Check, float] = field(default_factory=dict)  # how far each is met

    @property
    def score(self) -> float:
        """The lowest line's score. One unmet line sinks it, and a threshold means the same for any number of lines."""
        return min(self.lines.values(), default=0)


@dataclass(frozen=True)
class Judgement:
    verdicts: Sequence[Verdict]  # in the order of the images
    threshold: float

    @property
    def ranking(self) -> list[int]:
        """The images' places, first those that miss the fewest lines. An image that failed is left out."""
        judged = (at for at, verdict in enumerate(self.verdicts) if verdict.lines)
        return sorted(judged, key=lambda at: (self._unmet_in(self.verdicts[at]), -self.verdicts[at].score))

    def _unmet_in(self, verdict: Verdict) -> int:
        return sum(score < self.threshold for score in verdict.lines.values())

    @property
    def kept(self) -> list[int]:
        return [at for at in self.ranking if self.verdicts[at].score >= self.threshold]

    @property
    def rejected(self) -> list[int]:
        return self.ranking[len(self.kept) :]

    @property
    def change(self) -> str:
        """Says what to mend in the best image, as an order that a revision or an edit model takes."""
        checks = self.verdicts[self.ranking[0]].checks
        return " ".join(check.mending for check, score in checks.items() if score < self.threshold)

    def summary(self) -> str:
        best = self.verdicts[self.ranking[0]]
        count = f"{len(self.kept)} of {len(self.verdicts)} reached {self.threshold:g}."
        failures = [verdict.result.error for verdict in self.verdicts if verdict.result.error]
        return "\n".join([f"{count} The best is {best.name}, with {best.score:.2f}.", *failures])

    def report(self) -> str:
        lines = [self.summary(), *([f"Change: {self.change}"] if self.change else [])]
        kept = self.kept
        for at in self.ranking:
            verdict = self.verdicts[at]
            lines += ["", f"{verdict.name}: {verdict.score:.2f}, {'kept' if at in kept else 'rejected'}"]
            lines += [f"  {score:.2f}  {criterion}" for criterion, score in verdict.lines.items()]
        return "\n".join(lines)


def parse_criteria(text: str, idea: str = "") -> list[str]:
    """Takes the idea's parts, as the writer cuts them, and a criterion from each line, with or without a bullet."""
    require_idea_size(idea)
    parts = parts_of(protect(protect(idea, with_emphasis=True).plain))  # twice, so that weighted words count too
    lines = (re.sub(r"^(?:[-*•]|\d+[.)])(?:\s+|$)", "", line.strip()) for line in text.lstrip("\ufeff").splitlines())
    criteria = list(dict.fromkeys(filter(None, [*parts, *lines])))
    if not criteria:
        raise InputError("criteria is blank. Write what a good image shows, one thing a line, or give an idea.")
    if len(criteria) > _MOST_CRITERIA:
        counted = f"idea and criteria have {len(criteria)} parts" if parts else f"criteria has {len(criteria)} lines"
        raise InputError(f"{counted}, over the limit of {_MOST_CRITERIA}.")
    return criteria


def judge(
    pipeline: Pipeline,
    job: Job,
    images: Sequence[tuple[str, Lazy]],
    *,
    criteria: Sequence[str],
    threshold: float,
    watcher: Watcher,
    done: Done | None = None,
) -> Judgement:
    """Scores and ranks the images. Each comes with the name that the report gives it."""
    rubric = _Rubric.of(criteria)
    found = results(pipeline, job, [rubric.scoring(*image) for image in images], watcher, done=done)
    return Judgement([rubric.verdict(name, one) for (name, _), one in zip(images, found, strict=True)], threshold)


def verdicts_as_they_come(
    pipeline: Pipeline, job: Job, images: Sequence[tuple[str, Lazy]], criteria: Sequence[str], watcher: Watcher
) -> Generator[tuple[int, Verdict | LLMError], None, None]:
    """Yields each image's place with its verdict or its error, as soon as that is known."""
    rubric = _Rubric.of(criteria)
    tasks = (rubric.scoring(*image) for image in images)
    with contextlib.closing(outcomes(pipeline, job, tasks, watcher, len(images))) as ended:
        for outcome in ended:
            name, _ = images[outcome.item]
            yield outcome.item, rubric.verdict(name, outcome) if isinstance(outcome, Result) else outcome.error()


@dataclass(frozen=True)
class _Rubric:
    checks: Mapping[str, Sequence[Check]]  # by criterion
    questions: Sequence[str]

    @classmethod
    def of(cls, criteria: Sequence[str]) -> "_Rubric":
        checks = {criterion: checks_for(criterion) for criterion in criteria}
        return cls(checks, list(dict.fromkeys(check.question for line in checks.values() for check in line)))

    def scoring(self, name: str, read: Lazy) -> Steps[Result]:
        result = yield Aside(yes_or_no(read(), self.questions))
        self.verdict(name, result)  # raises if the scores give no verdict
        return result

    def verdict(self, name: str, result: Result) -> Verdict:
        if result.error:
            return Verdict(name, {}, result)
        shares = {}
        for question, share in zip(self.questions, shares_of_yes(result.scores), strict=True):
            if share is None:
                raise AnswerError(
                    f"{name}: the model would answer neither yes nor no to “{question}” Reword that line as "
                    "something that an image shows, or choose a larger model."
                )
            shares[question] = share
        met = {check: check.met_by(shares[check.question]) for line in self.checks.values() for check in line}
        lines = {criterion: min(met[check] for check in line) for criterion, line in self.checks.items()}
        return Verdict(name, lines, result, met)
