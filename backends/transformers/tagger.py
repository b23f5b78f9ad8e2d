"""A tagger on timm: pictures, in batches, to a chance for each tag of its list."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image as Pillow

from ...core.commands import pip_command
from ...core.errors import EngineUnavailableError, ModelError
from ...core.events import Classes, Json
from ...core.values import Classify, LoadSpec, Room
from ...models.shapes import TAGGER_PICTURE_TOKENS
from ..engine import Abort, PictureEngine
from .loading import cap_memory, torch_device
from .whole_batches import BatchMember, WholeBatches

_MOST_ROWS_ON_A_CPU = 2  # keeps results coming steadily; larger batches have not been timed


class _Picture(BatchMember):
    def __init__(self, pixels: torch.Tensor, least: float, room: Room, abort: Abort, alive: Callable[[], None]) -> None:
        super().__init__(room, abort, alive)
        self.pixels = pixels
        self.least = least
        self.classes = Classes()


class TaggerEngine(WholeBatches[_Picture], PictureEngine):
    def __init__(self, spec: LoadSpec) -> None:
        config = json.loads(Path(spec.path, "config.json").read_bytes())
        settings = config["pretrained_cfg"]
        self._device = torch_device(spec)
        usual = "float32" if self._device.type == "cpu" else "float16"
        self._dtype = getattr(torch, usual if spec.precision == "auto" else spec.precision)
        cap_memory(spec, spec.memory_cap)
        self._model = _loaded(spec, config).to(self._device, self._dtype, memory_format=torch.channels_last)
        self._side = settings["input_size"][-1]
        self._mean = torch.tensor(settings["mean"], device=self._device)
        self._deviation = torch.tensor(settings["std"], device=self._device)
        blocks = [block for part in self._model.children() for block in part.children()]
        super().__init__(spec, tokens_a_member=TAGGER_PICTURE_TOKENS, checkpoints=blocks)
        if self._device.type == "cpu":
            self._most_rows = _MOST_ROWS_ON_A_CPU

    def details(self) -> dict[str, Json]:
        return {"precision": str(self._dtype).removeprefix("torch.")}

    def classify(self, operation: Classify, room: Room, abort: Abort, alive: Callable[[], None]) -> Classes:
        square = Pillow.open(io.BytesIO(operation.image.png)).resize((self._side,) * 2, Pillow.Resampling.BICUBIC)
        picture = _Picture(torch.from_numpy(np.array(square)), operation.least, room, abort, alive)
        self._scheduler.complete(picture)
        return picture.classes

    def _work_on(self, batch: list[_Picture]) -> None:
        pixels = torch.stack([picture.pixels for picture in batch]).to(self._device)
        blue_first = ((pixels / 255 - self._mean) / self._deviation).flip(-1)  # as the WD taggers were trained
        chances = self._model(blue_first.permute(0, 3, 1, 2).to(self._dtype)).float().sigmoid().cpu()
        for picture, row in zip(batch, chances, strict=True):
            [likely] = torch.nonzero(row >= picture.least, as_tuple=True)
            picture.classes = Classes(tuple(zip(likely.tolist(), row[likely].tolist(), strict=True)), len(row))


def _loaded(spec: LoadSpec, config: dict[str, Any]) -> torch.nn.Module:
    """Build the network and load its weights.

    timm's own loader would follow a config to an address or a pickle file.
    """
    try:
        import timm
    except ImportError as error:
        raise EngineUnavailableError(f"A tagger needs timm. Install it with: {pip_command('timm')}") from error
    name = config["architecture"]
    if not timm.is_model(name):
        raise ModelError(f"{spec.label} is a {name}, which this timm lacks. Update it with: {pip_command('-U timm')}")
    arguments = {key: value for key, value in config.get("model_args", {}).items() if "pretrained" not in key}
    arguments |= {key: config[key] for key in ("num_classes", "global_pool") if config.get(key)}
    model: torch.nn.Module = timm.models.model_entrypoint(name)(pretrained=False, **arguments)
    try:
        model.load_state_dict(safetensors.torch.load_file(Path(spec.path, "model.safetensors")), assign=True)
    except RuntimeError as error:
        raise ModelError(f"The weights of {spec.label} do not fit its config.json ({str(error)[:300]}).") from error
    return model.eval()
