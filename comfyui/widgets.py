"""The socket types, and the inputs that several nodes have."""

from comfy_api.latest import io

from ..core.declaring import Declared, Option
from ..core.options import MediaOptions, Sampling
from ..core.values import DEFAULT_MODEL
from ..models.recommended import AS_RECOMMENDED
from ..prompts.guides import AUTO
from ..prompts.presets import NO_PRESET, guide_files, preset_names

CATEGORY = "LLM"
FilesSocket = io.Custom("OPENAI_INPUT_FILES")  # core's type, so that its file loader connects too
HistorySocket = io.Custom("LLM_HISTORY")
SchemaSocket = io.Custom("LLM_SCHEMA")
OptionsSocket = io.Custom("LLM_MODEL_OPTIONS")
SamplingSocket = io.Custom("LLM_SAMPLING")
ToolsSocket = io.Custom("LLM_TOOLS")
CastSocket = io.Custom("LLM_CAST")
_MOST_REFERENCES = 10
ON_ASKING_NODES = ("max_new_tokens", "temperature", "seed")  # the rest of Sampling is on LLM Sampling
FOR_LOOKING = ("model", "run_on_modal", "max_image_side", "keep_model_loaded", "model_options")


def folded(schema: io.Schema, *, face: tuple[str, ...]) -> io.Schema:
    """Makes all widgets but those of `face` advanced, so that the node can be read on a laptop's screen."""
    for entry in schema.inputs:
        if isinstance(entry, io.WidgetInput) and entry.id not in face and not (entry.extra_dict or {}).get("hidden"):
            entry.advanced = True
    return schema


def declared(options: type[Declared]) -> list[io.Input]:
    return [widget(name, option) for name, option in options.options().items()]


def widget(name: str, option: Option) -> io.Input:
    common = {"default": option.typed_default, "tooltip": option.tooltip, "optional": option.is_later}
    if choices := option.choices or option.offered:
        return io.Combo.Input(name, list(choices), **common)
    if option.from_lines:
        return io.String.Input(name, multiline=True, dynamic_prompts=False, placeholder=option.placeholder, **common)
    if option.between:
        common |= {"min": option.between[0], "max": option.between[1], "step": option.step}
    if name == "temperature":
        tooltip = f"{option.tooltip} {AS_RECOMMENDED:g} takes what the model's makers recommend."
        common |= {"default": AS_RECOMMENDED, "min": AS_RECOMMENDED, "tooltip": tooltip}
    if name == "seed":  # otherwise each Run would get a new one, and be computed and billed again
        common["control_after_generate"] = io.ControlAfterGenerate.fixed
    return {bool: io.Boolean, int: io.Int, float: io.Float, str: io.String}[type(option.default)].Input(name, **common)


def preset(default: str) -> io.Input:
    return io.Combo.Input(
        "preset",
        [NO_PRESET, *preset_names()],
        default=default,
        tooltip="Ready-made instructions. Your prompt is added to them.",
    )


def pictures(tooltip: str) -> io.Input:
    """Makes the sockets picture_1 and so on, of which one more appears with each link."""
    names = [f"picture_{number}" for number in range(1, _MOST_REFERENCES + 1)]
    template = io.Autogrow.TemplateNames(io.Image.Input("reference", tooltip=tooltip), names=names, min=0)
    return io.Autogrow.Input("references", template, optional=True, tooltip=tooltip)


def hidden_text(name: str, tooltip: str) -> io.Input:
    """Makes a hidden input, for a text that the node's own panel shows and edits."""
    return io.String.Input(
        name, default="", optional=True, socketless=True, extra_dict={"hidden": True}, tooltip=tooltip
    )


def shared(*names: str) -> list[io.Input]:
    inputs = (
        io.String.Input(
            "folder",
            default="",
            tooltip="A folder in ComfyUI's input folder, or the full path of one that you allowed.",
        ),
        io.String.Input(
            "system_prompt",
            multiline=True,
            dynamic_prompts=False,
            default="",
            tooltip="Standing instructions, such as a role or a style.",
        ),
        io.String.Input(
            "model",
            default=DEFAULT_MODEL,
            tooltip="A catalogue name, owner/repo, a Hub link, local:name.gguf, endpoint:NAME/model or ssh:NAME/model.",
        ),
        io.Boolean.Input(
            "run_on_modal",
            display_name="Run on Modal",
            default=False,
            tooltip="Runs on a rented GPU, billed to your Modal account. You are asked once.",
        ),
        preset(NO_PRESET),
        io.Combo.Input(
            "generator",
            [AUTO, *guide_files()],
            default=AUTO,
            tooltip="The model that gets the prompt. auto finds it from what the node's output is connected to.",
        ),
        *declared(Sampling),
        *declared(MediaOptions),
        io.Boolean.Input(
            "enable_reasoning",
            default=False,
            tooltip="Lets a reasoning model think first: slower, and better at hard questions.",
        ),
        io.Combo.Input(
            "images_as",
            ["separate", "together", "video"],
            tooltip="An answer for each image, one answer about all of them, or the images as a video's frames.",
        ),
        io.Boolean.Input(
            "keep_model_loaded",
            default=True,
            tooltip=(
                "On: the next run starts at once, and ComfyUI still takes the memory when it needs it. Off: "
                "unload after this node."
            ),
        ),
        io.Image.Input("images", optional=True, tooltip="One image, a batch or a list."),
        io.Video.Input("video", optional=True, tooltip="A video, whose frames the model sees with their times."),
        io.Audio.Input("audio", optional=True, tooltip="Sound, for a model that hears."),
        FilesSocket.Input("files", optional=True, tooltip="Documents from LLM Load Files."),
        HistorySocket.Input("history", optional=True, tooltip="An earlier LLM Generate's conversation, to carry on."),
        CastSocket.Input("cast", optional=True, tooltip="From LLM Cast and Style."),
        SchemaSocket.Input("schema", optional=True, tooltip="From LLM Schema: makes the answer JSON."),
        OptionsSocket.Input("model_options", optional=True, tooltip="From LLM Model Options."),
        SamplingSocket.Input("sampling", optional=True, tooltip="From LLM Sampling."),
        io.Clip.Input(
            "clip",
            optional=True,
            tooltip="A text encoder that can write, such as Qwen3 or Gemma, to use in place of model.",
        ),
        hidden_text("kept_answer", "Unless blank, this is the response, and no model runs."),
    )
    by_name = {entry.id: entry for entry in inputs}
    return [by_name[name] for name in names]
