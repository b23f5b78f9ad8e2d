"""`metadata.jsonl`, in the form of Hugging Face's image folders."""

import json
from collections.abc import Mapping

from ...core.errors import InputError
from .caption import Caption
from .record import Step
from .store import METADATA, Store
from .text import encoded, required_text


def write_metadata(store: Store, captions: Mapping[str, str], step: Step) -> None:
    """Every row and column stays. Of rows that share a name, the first gets the caption."""
    stored, left, lines = store.read(store.dataset.output / METADATA), dict(captions), []
    for line in filter(str.strip, required_text(stored.data, METADATA).replace("\r\n", "\n").split("\n")):
        try:
            row = json.loads(line)
            text = left.pop(row["file_name"].replace("\\", "/").removeprefix("./"), None)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError("it is in a form of its own, and was left as it is.") from error
        lines.append(line if text in (None, row.get("text")) else json.dumps(row | {"text": text}, ensure_ascii=False))
    lines += [json.dumps({"file_name": name, "text": text}, ensure_ascii=False) for name, text in left.items()]
    if (data := encoded("".join(f"{line}\n" for line in lines))) != (stored.data or b""):
        store.replace(stored, data, Caption(), step)
