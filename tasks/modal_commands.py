"""What `resident-llm modal` does. Each function yields the lines to print."""

from collections.abc import Iterator
from dataclasses import replace

from ..core.errors import LLMError, RemoteError
from ..core.options import Sampling
from ..core.settings import load_settings, save_setting
from ..core.values import Job
from ..core.watcher import Watcher
from ..llm_inputs import build_chat
from ..pipeline import Pipeline
from ..targets.modal.contract import APPS, STAGER, WORKERS, code_version
from ..targets.modal.sdk import require_sdk

CHECK_MODEL = "qwen3.5-0.8b"


def agree() -> None:
    """Typing a command that uses Modal is the user's agreement."""
    if not load_settings().modal_consent:
        save_setting("modal_consent", True)


def deploy(engine: str, watcher: Watcher) -> Iterator[str]:
    """Every engine for `auto`. One that fails does not hold up the others."""
    require_sdk()
    from ..targets.modal import deployment

    deployment.deployed_version(STAGER, watcher)  # fails in seconds if Modal is out of reach
    deployment.deploy(STAGER, watcher)
    failed = []
    for part in WORKERS if engine == "auto" else [engine]:
        try:
            deployment.deploy(part, watcher)
            yield f"Deployed {APPS[part]}, code {code_version()}."
        except RemoteError as error:
            failed.append(part)
            yield str(error)
    if failed:
        raise RemoteError(f"The deploy failed for {', '.join(failed)}.")


def status(watcher: Watcher) -> Iterator[str]:
    settings = load_settings()
    yield (
        f"Agreed to costs: {'yes' if settings.modal_consent else 'no'}. Limits: {settings.modal_max_gpu}, "
        f"{settings.modal_max_containers} container(s), {settings.modal_idle_seconds} s idle, "
        f"{settings.modal_run_seconds} s a call."
    )
    require_sdk()
    from ..targets.modal import deployment

    states = {None: "is not deployed", code_version(): "is deployed and up to date"}
    for part, name in APPS.items():
        version = deployment.deployed_version(part, watcher)
        yield f"{name} {states.get(version, 'has other code, and is deployed again at its next use')}."


def stop(watcher: Watcher) -> Iterator[str]:
    require_sdk()
    from ..targets.modal import deployment

    stopped = ", ".join(name for part, name in APPS.items() if deployment.stop(part, watcher))
    yield f"Stopped {stopped}, with every container. The volumes stay." if stopped else "Nothing is deployed."


def check(pipeline: Pipeline, job: Job, watcher: Watcher) -> Iterator[str]:
    request = build_chat("Describe a lighthouse at length.", Sampling(max_new_tokens=64, temperature=0))
    failed = []
    for engine in WORKERS if job.options.engine == "auto" else [job.options.engine]:
        try:
            first, second = (
                pipeline.answer(replace(job, options=replace(job.options, engine=engine)), [request], watcher)[
                    0
                ].metadata
                for _ in range(2)
            )
        except LLMError as error:
            failed.append(engine)
            yield f"{engine}: failed. {error}"
        else:
            start = "cold" if first["cold_start"] else "warm"
            yield (
                f"{engine} on {first['modal_gpu']}: first answer after {first['total_seconds']} s ({start} "
                f"start), then {second['tokens_per_second']} tokens/s."
            )
    if failed:
        raise RemoteError(f"The check failed for {', '.join(failed)}.")
