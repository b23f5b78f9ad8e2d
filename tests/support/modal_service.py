"""The calls of Modal's protocol, as the rig answers them."""

import asyncio
import contextlib
import hashlib
import os
import shutil
import time
from dataclasses import dataclass

import psutil
from grpclib import GRPCError, Status
from modal_proto import api_grpc
from modal_proto import api_pb2 as pb

TOKEN = "ak-made-up"
CODE = "WXYZ-1234"
FORMATS = [pb.DATA_FORMAT_PICKLE, pb.DATA_FORMAT_CBOR]


@dataclass(eq=False)
class Call:
    id: str
    function_id: str
    input: object
    container: object = None
    output: object = None
    cancelled: bool = False
    retries: int = 0
    taken_at: float = 0


def mirror(source, target):
    for path in (path for path in source.rglob("*") if path.is_file()):
        (copy := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        (shutil.copy2 if path.suffix == ".part" else os.link)(path, copy)


async def _until(found, seconds):
    end = time.monotonic() + seconds
    while not (result := found()) and time.monotonic() < end:
        await asyncio.sleep(0.02)
    return result


def handle(function):
    formats = {"supported_input_formats": FORMATS, "supported_output_formats": FORMATS}
    return pb.FunctionHandleMetadata(
        function_name=function.function_name, function_type=pb.Function.FUNCTION_TYPE_FUNCTION, **formats
    )


def data(function):
    return pb.FunctionData(function_name=function.function_name, ranked_functions=[{"function": function}])


class ModalService:
    """A method for each call that the SDK makes. It gives the reply's fields."""

    def __init__(self, rig, container):
        self.rig, self.container = rig, container

    def __mapping__(self):
        return {
            path: handler._replace(func=self._serve(path.rpartition("/")[2], handler))
            for path, handler in api_grpc.ModalClientBase.__mapping__(_Anything()).items()
        }

    def _serve(self, name, handler):
        async def serve(stream):
            request = await stream.recv_message()
            self.rig.rpcs.append(name)
            is_anonymous = self.container or name.startswith("TokenFlow")
            if not is_anonymous and stream.metadata.get("x-modal-token-id") != TOKEN:
                raise GRPCError(Status.UNAUTHENTICATED, "Token not found")
            if name.endswith(("Hello", "AppHeartbeat", "QueueHeartbeat", "ContainerLog", "ClientDisconnect")):
                return await stream.send_message(handler.reply_type())
            if not hasattr(self, name):
                raise GRPCError(Status.UNIMPLEMENTED, f"the rig has no {name}")
            fields = getattr(self, name)(request)
            return await stream.send_message(
                handler.reply_type(**((await fields if asyncio.iscoroutine(fields) else fields) or {}))
            )

        return serve

    def TokenFlowCreate(self, request):
        self.rig.typed_code = None
        return {"token_flow_id": "tf-1", "web_url": f"{self.rig.blob_url}/token-flow/tf-1", "code": CODE}

    async def TokenFlowWait(self, request):
        if not await _until(lambda: self.rig.typed_code == CODE, request.timeout):
            return {"timeout": True}
        return {"token_id": TOKEN, "token_secret": "as-made-up", "workspace_username": "artist"}

    def WorkspaceNameLookup(self, request):
        return {"username": "artist"}

    def EnvironmentGetOrCreate(self, request):
        return {
            "environment_id": "en-1",
            "metadata": {"name": "main", "settings": {"image_builder_version": "2025.06"}},
        }

    def AppGetByDeploymentName(self, request):
        return {"app_id": f"ap-{request.name}"} if f"ap-{request.name}" in self.rig.apps else {}

    def AppGetOrCreate(self, request):
        return {"app_id": self._app(f"ap-{request.app_name}").app_id}

    def _app(self, app_id):
        if app_id not in self.rig.apps:
            raise GRPCError(Status.NOT_FOUND, "no such app")
        return self.rig.apps[app_id]

    def AppCreate(self, request):
        return {"app_id": f"ap-{request.description}"}

    def AppGetLayout(self, request):
        return {"app_layout": {}}

    async def AppGetLogs(self, request):
        return {"app_done": True}

    def AppGetTags(self, request):
        return {"tags": dict(self._app(request.app_id).tags)}

    def AppPublish(self, request):
        self.rig.apps[request.app_id] = request

    def AppStop(self, request):
        names = self.rig.apps.pop(request.app_id).function_ids
        for container in (container for container in self.rig.running() if container.name in names):
            container.process.kill()
            container.process.wait()

    def SecretGetOrCreate(self, request):
        self.rig.secrets[secret_id := self.rig.new_id("st")] = dict(request.env_dict)
        return {"secret_id": secret_id}

    def ImageGetOrCreate(self, request):
        """Each image is kept as its own commands, after those of the images that it is built on."""
        below = [line for base in request.image.base_images for line in self.rig.images[base.image_id]]
        self.rig.images[image_id := self.rig.new_id("im")] = [*below, *request.image.dockerfile_commands]
        return {"image_id": image_id}

    def ImageJoinStreaming(self, request):
        if self.rig.unbuildable and self.rig.unbuildable in "\n".join(self.rig.images[request.image_id]):
            return {
                "task_logs": [{"data": "No matching distribution\n"}],
                "result": {"status": pb.GenericResult.GENERIC_STATUS_FAILURE},
            }
        return {"result": {"status": pb.GenericResult.GENERIC_STATUS_SUCCESS}}

    def MountBatchedCheckExistence(self, request):
        return {
            "missing_sha256_hex_hashes": [
                digest for digest in request.sha256_hex_hashes if digest not in self.rig.blobs
            ]
        }

    def MountPutFile(self, request):
        if request.WhichOneof("data_oneof"):
            self.rig.blobs[request.sha256_hex] = (
                self.rig.blobs[request.data_blob_id] if request.data_blob_id else request.data
            )
        return {"exists": request.sha256_hex in self.rig.blobs}

    def MountGetOrCreate(self, request):
        self.rig.mounts[mount_id := self.rig.new_id("mo")] = list(request.files)
        return {"mount_id": mount_id, "handle_metadata": {"content_checksum_sha256_hex": "0"}}

    def BlobCreate(self, request):
        blob_id = self.rig.new_id("bl")
        return {"blob_ids": [blob_id], "upload_urls": {"items": [f"{self.rig.blob_url}/{blob_id}"]}}

    def BlobGet(self, request):
        return {"download_url": f"{self.rig.blob_url}/{request.blob_id}"}

    def VolumeGetOrCreate(self, request):
        return {"volume_id": f"vo-{request.deployment_name}", "metadata": {"version": pb.VOLUME_FS_VERSION_V1}}

    def VolumeListFiles(self, request):
        root = self.rig.volume(request.volume_id)
        if not (folder := root / request.path).exists():
            raise GRPCError(Status.NOT_FOUND, "no such path")
        return {
            "entries": [
                {"path": path.relative_to(root).as_posix(), "size": path.stat().st_size, "type": 1}
                for path in folder.rglob("*")
                if path.is_file()
            ]
        }

    def VolumePutFiles(self, request):
        for file in request.files:
            (path := self.rig.volume(request.volume_id) / file.filename.lstrip("/")).parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_bytes(self.rig.blobs[file.sha256_hex])

    def _mounted(self, volume_id):
        [mount] = (
            mount
            for mount in self.rig.functions[self.container.function_id].volume_mounts
            if mount.volume_id == volume_id
        )
        return self.container.root / mount.mount_path.lstrip("/")

    def VolumeCommit(self, request):
        mirror(self._mounted(request.volume_id), self.rig.volume(request.volume_id))
        return {"skip_reload": True}

    def VolumeReload(self, request):
        mounted = self._mounted(request.volume_id)
        for process in psutil.Process(self.container.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if any(entry.path.startswith(str(mounted)) for entry in process.memory_maps() + process.open_files()):
                    raise GRPCError(Status.FAILED_PRECONDITION, "there are open files preventing the operation")
        mirror(self.rig.volume(request.volume_id), mounted)

    def FunctionPrecreate(self, request):
        return {"function_id": self.rig.new_id("fu"), "handle_metadata": handle(request)}

    def FunctionCreate(self, request):
        if self.rig.has_no_card and (gpu := request.function.resources.gpu_config.gpu_type):
            raise GRPCError(Status.FAILED_PRECONDITION, f"Please add a payment method to use {gpu} GPU functions.")
        self.rig.functions[request.existing_function_id] = request.function
        return {
            "function_id": request.existing_function_id,
            "function": request.function,
            "function_data": data(request.function),
            "handle_metadata": handle(request.function),
        }

    def FunctionGet(self, request):
        function_id = self._app(f"ap-{request.app_name}").function_ids[request.object_tag]
        return {
            "function_id": function_id,
            "function": data(self.rig.functions[function_id]),
            "handle_metadata": handle(self.rig.functions[function_id]),
        }

    def FunctionBindParams(self, request):
        bound = (
            "fu-"
            + hashlib.sha256(request.function_id.encode() + request.function_options.SerializeToString()).hexdigest()[
                :22
            ]
        )
        self.rig.functions[bound], self.rig.options[bound] = (
            self.rig.functions[request.function_id],
            request.function_options,
        )
        return {"bound_function_id": bound, "handle_metadata": handle(self.rig.functions[bound])}

    def FunctionGetTimeRangeStats(self, request):
        since = request.since.ToMilliseconds() / 1000
        ours = (one for one in self.rig.containers if one.function_id == request.function_id and one.started_at > since)
        return {"container_error_count": sum(one.has_failed or bool(one.process.poll()) for one in ours)}

    def FunctionMap(self, request):
        call = Call(self.rig.new_id("fc"), request.function_id, request.pipelined_inputs[0].input)
        self.rig.calls[f"in-{call.id}"] = call
        return {"function_call_id": call.id, "pipelined_inputs": [{"input_id": f"in-{call.id}"}]}

    async def FunctionGetOutputs(self, request):
        call = self.rig.calls[f"in-{request.function_call_id}"]
        output = await _until(lambda: call.output, request.timeout)
        return (
            {"outputs": [{"result": output.result, "data_format": output.data_format}]}
            if output
            else {"num_unfinished_inputs": 1}
        )

    def FunctionCallCancel(self, request):
        call = self.rig.calls[f"in-{request.function_call_id}"]
        call.cancelled = True
        if call.container:
            call.container.cancels.append(f"in-{call.id}")

    def TaskResult(self, request):
        self.container.has_failed = request.result.status == pb.GenericResult.GENERIC_STATUS_FAILURE

    def ContainerStop(self, request):
        self.container.retiring = True

    async def ContainerHeartbeat(self, request):
        if cancels := await _until(lambda: self.container.cancels, 2):
            self.container.cancels = []
            return {"cancel_input_event": {"input_ids": cancels}}

    async def FunctionGetInputs(self, request):
        rig, container = self.rig, self.container

        if container.retiring:
            return {"inputs": [{"kill_switch": True}]}

        def waiting():
            pool = rig.pool(container.function_id)
            all_busy = len(pool) >= rig.limit(container.function_id) and all(
                rig.open_calls(container=other) for other in pool
            )
            may_take = container in pool and (all_busy or not rig.open_calls(container=container))
            return may_take and rig.open_calls(function_id=container.function_id, container=None)

        for call in await _until(waiting, 0.5) or ():
            call.container, call.taken_at = container, time.monotonic()
            container.served.append(call)
            return {
                "inputs": [
                    {
                        "input_id": f"in-{call.id}",
                        "function_call_id": call.id,
                        "input": call.input,
                        "retry_count": call.retries,
                    }
                ]
            }

    def FunctionPutOutputs(self, request):
        for output in request.outputs:
            call = self.rig.calls[output.input_id]
            call.output = call.output or output

    def QueueGetOrCreate(self, request):
        return {"queue_id": self.rig.new_id("qu")}

    def QueueGetById(self, request):
        return {"queue_id": request.queue_id}

    def _partition(self, request):
        return self.rig.queues.setdefault((request.queue_id, request.partition_key), [])

    def QueuePut(self, request):
        waiting = self._partition(request)
        if any(len(value) > 2**20 for value in request.values) or len(waiting) + len(request.values) > 5000:
            raise GRPCError(Status.RESOURCE_EXHAUSTED, "over a queue's limits")
        waiting += request.values

    async def QueueGet(self, request):
        waiting = self._partition(request)
        values = (await _until(lambda: waiting, request.timeout))[: request.n_values]
        del waiting[: len(values)]
        return {"values": values}


class _Anything:
    """Lets us borrow the generated table of calls and their message types."""

    def __getattr__(self, name):
        return None
