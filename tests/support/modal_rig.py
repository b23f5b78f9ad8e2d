"""Modal's service on loopback, for the unmodified SDK. Containers are real: Modal's entry point on the uploaded files.

A container has only its image's packages, and its mounts, time limit and idle time hold. The rig says nothing about
image builds, GPUs or Modal's own scheduling.
"""

import asyncio
import hashlib
import itertools
import os
import re
import subprocess
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web
from grpclib.server import Server
from modal_proto import api_pb2 as pb

from . import modal_image
from .modal_service import TOKEN, ModalService, handle, mirror
from .ports import reserved_port


@dataclass(eq=False)
class Container:
    function_id: str
    name: str
    gpu: str
    root: Path
    process: subprocess.Popen = None
    served: list = field(default_factory=list)
    retiring: bool = False
    has_failed: bool = False
    cancels: list = field(default_factory=list)
    busy_at: float = field(default_factory=time.monotonic)
    started_at: float = field(default_factory=time.time)


class Rig:
    def __init__(self, folder):
        self.folder, self._ids = folder, itertools.count(1)
        self.blobs, self.mounts, self.queues, self.functions, self.options = {}, {}, {}, {}, {}
        self.apps, self.images, self.calls, self.containers, self.rpcs = {}, {}, {}, [], []
        self.secrets = {}
        self.repair()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = self._wait(self._open())

    @property
    def environment(self):
        urls = {"MODAL_SERVER_URL": self.url, "MODAL_STREAMS_URL": self.url}
        return {
            **urls,
            "MODAL_TOKEN_ID": TOKEN,
            "MODAL_TOKEN_SECRET": "as-made-up",
            "MODAL_CONFIG_PATH": str(self.folder / "none.toml"),
        }

    def repair(self):
        self.no_capacity = self.has_no_card = False
        self.unbuildable = self.left_out = None  # a word in an image's commands; a package that images lack

    def running(self):
        return [container for container in self.containers if container.process and container.process.poll() is None]

    def scale_to_zero(self):
        for container in self.running():
            container.process.kill()
            container.process.wait()

    def close(self):
        self.no_capacity = True
        self.scale_to_zero()

    def new_id(self, prefix):
        return f"{prefix}-{next(self._ids):022}"

    def volume(self, volume_id):
        return self.folder / "volumes" / volume_id

    def _wait(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self, container=None):
        """Each container has a port of its own, which tells us who is asking."""
        await Server([ModalService(self, container)]).start("127.0.0.1", port := reserved_port())
        return f"http://127.0.0.1:{port}"

    async def _open(self):
        async def blob(request):
            if request.method == "PUT":
                self.blobs[request.match_info["id"]] = await request.read()
            data = self.blobs[request.match_info["id"]]
            return web.Response(
                body=data if request.method == "GET" else b"", headers={"ETag": f'"{hashlib.md5(data).hexdigest()}"'}
            )

        async def sign_in_page(request):
            self.typed_code = request.query.get("code")
            return web.Response(text="<form><input name=code><button>Authorize</button>", content_type="text/html")

        application = web.Application(client_max_size=2**30)
        application.router.add_get("/token-flow/{id}", sign_in_page)
        application.router.add_route("*", "/{id}", blob)
        await (runner := web.AppRunner(application)).setup()
        await web.TCPSite(runner, "127.0.0.1", port := reserved_port()).start()
        self.blob_url, self._scaler = f"http://127.0.0.1:{port}", asyncio.create_task(self._scale())
        return await self._listen()

    def open_calls(self, **wanted):
        calls = (call for call in list(self.calls.values()) if not call.output and not call.cancelled)
        return [call for call in calls if all(getattr(call, key) == value for key, value in wanted.items())]

    def pool(self, function_id):
        return [
            container for container in self.running() if container.function_id == function_id and not container.retiring
        ]

    def limit(self, function_id):
        return self.options.get(function_id, pb.FunctionOptions()).concurrency_limit or 1

    def option(self, function_id, name):
        return getattr(self.options.get(function_id), name, 0) or getattr(self.functions[function_id], name)

    def _enforce_times(self):
        now = time.monotonic()
        for container in self.running():
            for call in self.open_calls(container=container):
                container.busy_at = now
                if now - call.taken_at > self.option(call.function_id, "timeout_secs"):
                    call.output = pb.FunctionPutOutputsItem(result={"status": pb.GenericResult.GENERIC_STATUS_TIMEOUT})
                    container.cancels.append(f"in-{call.id}")
            idle_seconds = self.option(container.function_id, "task_idle_timeout_secs")
            container.retiring |= bool(container.served) and now - container.busy_at > idle_seconds

    async def _scale(self):
        while True:
            self._enforce_times()
            for call in self.open_calls():
                if call.container and call.container not in self.running():  # as after a preemption
                    call.container, call.retries = None, call.retries + 1
                pool, wanted = self.pool(call.function_id), len(self.open_calls(function_id=call.function_id))
                if len(pool) < min(wanted, self.limit(call.function_id)) and not self.no_capacity:
                    await self._start(call.function_id)
            await asyncio.sleep(0.02)

    async def _start(self, function_id):
        function, options, task_id = self.functions[function_id], self.options.get(function_id), self.new_id("ta")
        gpu = (options or function).resources.gpu_config.gpu_type
        container = Container(function_id, function.function_name, gpu, self.folder / task_id)
        for file in (file for mount_id in function.mount_ids for file in self.mounts.get(mount_id, ())):
            (path := container.root / file.filename.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.blobs[file.sha256_hex])
        for mount in function.volume_mounts:
            mirror(self.volume(mount.volume_id), container.root / mount.mount_path.lstrip("/"))
        objects = [pb.Object(object_id=dependency.object_id) for dependency in function.object_dependencies]
        app_id, app = next(pair for pair in self.apps.items() if function.function_name in pair[1].function_ids)
        objects += [
            pb.Object(object_id=key, function_handle_metadata=handle(self.functions[key]))
            for key in app.function_ids.values()
        ]
        layout = pb.AppLayout(objects=objects, function_ids=dict(app.function_ids))
        arguments = pb.ContainerArguments(
            task_id=task_id, function_id=function_id, app_id=app_id, function_def=function, app_layout=layout
        )
        (container.root / "arguments").write_bytes(arguments.SerializeToString())
        url = await self._listen(container)
        environment = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(("MODAL_TOKEN", "HF_TOKEN", "RESIDENT_LLM_")) or key == "RESIDENT_LLM_VLLM_PYTHON"
        }
        commands = [re.sub(rf" {self.left_out}==\S+", "", line) for line in self.images[function.image_id]]
        image = self.folder / "images" / hashlib.sha256(repr(commands).encode()).hexdigest()[:12]
        python = await asyncio.to_thread(modal_image.python_for, commands, image)
        environment |= await asyncio.to_thread(modal_image.variables_of, commands)
        environment |= {name: value for key in function.secret_ids for name, value in self.secrets[key].items()}
        read_only = (f"{container.root}{mount.mount_path}" for mount in function.volume_mounts if mount.read_only)
        environment["READ_ONLY_MOUNTS"] = os.pathsep.join(read_only)
        environment |= {
            "MODAL_SERVER_URL": url, "MODAL_STREAMS_URL": url, "MODAL_IS_REMOTE": "1", "MODAL_TASK_ID": task_id,
            "MODAL_CONTAINER_ARGUMENTS_PATH": str(container.root / "arguments"),
            "PYTHONPATH": str(container.root / "root"), "RESIDENT_LLM_VOLUMES": str(container.root / "volumes"),
            "RESIDENT_LLM_SETTINGS": str(container.root / "none.toml"),
        }  # fmt: skip
        with (container.root / "log").open("wb") as log:
            command = [python, "-m", "modal._container_entrypoint"]
            container.process = subprocess.Popen(
                command, env=environment, cwd=container.root / "root", stdout=log, stderr=log
            )
        self.containers.append(container)
