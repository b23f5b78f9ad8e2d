"""What `resident-llm modal` does. Each function yields the lines to print."""

from collections.abc import Iterator
from dataclasses import replace

from ..core.errors import LLMError, RemoteError
from ..core.options import ModelOptions, Sampling
from ..core.settings import load_settings, save_setting
from ..core.values import Job
from ..core.watcher import Watcher
from ..llm_inputs import build_chat
from ..pipeline import Pipeline
from ..remote.contract import APP, WORKERS, code_version
from ..remote.session import require_sdk

CHECK_MODEL = "qwen3.5-0.8b"


def agree() -> None:
    """Typing a command that uses Modal is the user's agreement."""
    if not load_settings().modal_consent:
        save_setting("modal_consent", True)


def deploy(watcher: Watcher) -> Iterator[str]:
    require_sdk()
    from ..remote import deployment

    deployment.deployed_version(watcher)  # fails in seconds if Modal is out of reach
    deployment.deploy(watcher)
    yield f"Deployed {APP}, code {code_version()}."


def status(watcher: Watcher) -> Iterator[str]:
    settings = load_settings()
    yield (
        f"Agreed to costs: {'yes' if settings.modal_consent else 'no'}. Limits: {settings.modal_max_gpu}, "
        f"{settings.modal_max_containers} container(s), {settings.modal_idle_seconds} s idle, "
        f"{settings.modal_run_seconds} s a call."
    )
    require_sdk()
    from ..remote import deployment

    states = {None: "is not deployed", code_version(): "is deployed and up to date"}
    yield (
        f"{APP} "
        f"{states.get(deployment.deployed_version(watcher), 'has other code, and is deployed again at its next use')}."
    )


def stop(watcher: Watcher) -> Iterator[str]:
    require_sdk()
    from ..remote import deployment

    yield (
        f"Stopped {APP} and its containers. Its volumes stay."
        if deployment.stop(watcher)
        else f"{APP} is not deployed."
    )


def check(pipeline: Pipeline, job: Job, watcher: Watcher) -> Iterator[str]:
    request = build_chat("Describe a lighthouse at length.", Sampling(max_new_tokens=64, temperature=0))
    failed = []
    for engine in WORKERS if job.options.engine == "auto" else [job.options.engine]:
        try:
            first, second = (
                pipeline.answer(replace(job, options=ModelOptions(engine)), [request], watcher)[0].metadata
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
