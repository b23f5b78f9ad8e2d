"""LLM Load Files."""

import functools
from collections.abc import Sequence

from comfy_api.latest import io

from ...core import limits
from ...core.errors import InputError
from ...core.settings import load_settings
from .. import widgets
from ..folders import allowed_folders
from ..reruns import CHANGES, RerunsWhenStale


class LoadFiles(RerunsWhenStale):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ResidentLLMFiles",
            display_name="LLM Load Files",
            category=widgets.CATEGORY,
            description="Documents for a model to read: PDF, DOCX, XLSX, HTML, CSV, JSON, subtitles, code and text.",
            inputs=[
                io.String.Input(
                    "paths",
                    multiline=True,
                    dynamic_prompts=False,
                    default="",
                    placeholder="paths, a line each",
                    tooltip="A line for each file, in ComfyUI's input folder or a folder that you allowed.",
                ),
                io.String.Input(
                    "pages",
                    default="",
                    tooltip=(
                        "Blank reads all. For a long document, type relevant: only the passages that bear on your "
                        "prompt are sent. Or name pages of a PDF, such as 1-3, 7."
                    ),
                ),
                io.String.Input(
                    "encoding",
                    default="auto",
                    tooltip="Of a text file that is not UTF-8, such as cp1252, shift_jis or gbk.",
                ),
                widgets.FilesSocket.Input("files", optional=True, tooltip="More files, which come before these."),
                io.Boolean.Input(
                    "send_figures",
                    default=False,
                    optional=True,
                    tooltip="Also sends PDF pages with a figure or a table as images. Needs a model that sees.",
                ),
            ],
            outputs=[widgets.FilesSocket.Output("files", tooltip="For LLM Generate or Choose.")],
            hidden=[io.Hidden.unique_id],
        )

    @classmethod
    def execute(
        cls, paths: str, pages: str, encoding: str, files: Sequence[object] | None = None, send_figures: bool = False
    ) -> io.NodeOutput:
        from ...media.documents import DocumentFile
        from ...media.files import allowed_document, read_file
        from ..sockets import SocketFile

        allowed = allowed_folders(load_settings())
        loaded = []
        for line in filter(str.strip, paths.splitlines()):
            path = allowed_document(line, allowed)
            CHANGES.watch(cls.hidden.unique_id, path, functools.partial(list, [path]))
            data = read_file(path, limits.DOCUMENT_BYTES)
            document = DocumentFile(path.name, data, pages=pages, encoding=encoding, sends_figures=send_figures)
            loaded.append(SocketFile(document))
        if not loaded:
            raise InputError("No file is named. Upload one, or type its name in ComfyUI's input folder.")
        return io.NodeOutput([*(files or ()), *loaded])
