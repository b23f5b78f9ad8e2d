"""What ten times the document costs, and what it costs to refuse one that is past a limit."""

import statistics

from peak import in_a_new_process
from support import documents

_READ = """
import pathlib, psutil
from support.documents import read
from resident_llm.core.errors import InputError

def cpu_seconds():
    own = psutil.Process()
    return sum(own.cpu_times()[:4]) + sum(sum(child.cpu_times()[:2]) for child in own.children(recursive=True))

path = pathlib.Path(sys.argv[1])
data, cpu, start, is_refused = path.read_bytes(), cpu_seconds(), time.perf_counter(), False
try:
    read(path.name, data)
except InputError as error:
    assert "limit" in str(error), error
    is_refused = True
print(cpu_seconds() - cpu, time.perf_counter() - start, int(is_refused))
"""


def _text(lines):
    return "Строка текста, как её сохранил Блокнот.\n".encode("cp1251") * lines


# The larger size that is read is near the limit. Those past it include the case that is found out last.
_FORMATS = {
    "txt": ("lines", _text, 12_000, [lambda: _text(2_500_000), lambda: _text(490_000)]),
    "html": (
        "lines",
        documents.page,
        24_000,
        [lambda: documents.page(2_000_000), lambda: documents.page(990_000, "Word.")],
    ),
    "docx": (
        "paragraphs",
        documents.word,
        16_000,
        [lambda: documents.word(2_000_000), lambda: documents.word(160_000, "a" * 32)],
    ),
    "xlsx": (
        "rows",
        documents.workbook,
        9_000,
        [
            lambda: documents.workbook(200_000),
            lambda: documents.workbook(99_000, "a" * 30_000),
            lambda: documents.workbook(99_000, "a" * 32),
        ],
    ),
    "pdf": ("pages", documents.pdf, 160, [lambda: documents.pdf(20_000), lambda: documents.pdf(2000)]),
}


def documents_part(bench):
    def measured(suffix, data, is_refused):
        (path := bench.scratch / f"document.{suffix}").write_bytes(data)
        runs = [in_a_new_process(_READ, path) for _ in range(bench.runs)]
        assert all(figures[2] == is_refused for figures, _ in runs)
        cpu, seconds = (statistics.median(figures[at] for figures, _ in runs) for at in (0, 1))
        return cpu, seconds, max(peak for _, peak in runs) / 1e6

    for suffix, (unit, make, count, oversized) in _FORMATS.items():
        small, large = (measured(suffix, make(size), False) for size in (count, 10 * count))
        ratio = large[0] / small[0]
        yield (
            f"{suffix.upper()} of {10 * count:,} {unit}",
            f"{count:,} {unit}",
            *(f"{cpu:.2f} s, {megabytes:.0f} MB" for cpu, _, megabytes in (small, large)),
            f"{ratio:.1f}× the CPU time",
            "12× at most",
            "yes" if ratio <= 12 else "no",
        )
        _, seconds, megabytes = map(max, zip(*(measured(suffix, data(), True) for data in oversized), strict=True))
        reached = "yes" if seconds <= 5 and megabytes <= 1000 else "no"
        yield (
            f"{suffix.upper()} past a limit",
            "",
            "",
            f"{seconds:.1f} s, {megabytes:.0f} MB",
            "",
            "5 s and 1 GB",
            reached,
        )


PARTS = {"documents": documents_part}
