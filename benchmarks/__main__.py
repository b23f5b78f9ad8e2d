"""Runs the benchmarks and prints their figures as Markdown. Start it with scripts/benchmark."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import support.assets  # noqa: I001 - it makes the pack importable

import datasets_growth
import documents_growth
import downloading
import hearing
import interfaces
import sharing
import jobs
import judging
import long_documents
import over_ssh
import presets
import stories
import tagging
import real_work
import resources
import second_question
import speed

PARTS = {
    **jobs.PARTS,
    **sharing.PARTS,
    **interfaces.PARTS,
    **second_question.PARTS,
    **real_work.PARTS,
    **speed.PARTS,
    **judging.PARTS,
    **hearing.PARTS,
    **resources.PARTS,
    **datasets_growth.PARTS,
    **documents_growth.PARTS,
    **long_documents.PARTS,
    **downloading.PARTS,
    **over_ssh.PARTS,
    **presets.PARTS,
    **stories.PARTS,
    **tagging.PARTS,
}
HEADLINE = ("queue", "eviction", "prompt")
NEEDS_DOWNLOAD = (
    "gguf",
    "images",
    "hybrid",
    "judge",
    "stop",
    "ssh",
    "hybrid-guide",
    *jobs.PARTS,
    *sharing.PARTS,
    *interfaces.PARTS,
    *presets.PARTS,
    *stories.PARTS,
    *tagging.PARTS,
    *hearing.PARTS,
)


def main():
    parser = argparse.ArgumentParser(prog="scripts/benchmark")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--runs", type=int, default=3, help="each side's median is taken over this many")
    parser.add_argument("--random-weights", action="store_true", help="download no model; leaves out GGUF and images")
    parser.add_argument("--peers", nargs="*", choices=jobs.PEERS, default=jobs.PEERS, help="for the whole jobs")
    parser.add_argument("--headline", action="store_true", help="the README's jobs, once")
    arguments = parser.parse_args()
    if arguments.headline:
        arguments.parts, arguments.runs, arguments.peers = HEADLINE, 1, ["ollama"]
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"RESIDENT_LLM_HOME": str(support.assets.HOME), "RESIDENT_LLM_SETTINGS": f"{scratch}/none.toml"}
        peers = [jobs.PEERS[name] for name in arguments.peers]
        with speed.Bench(Path(scratch), arguments.runs, arguments.random_weights, peers) as bench:
            print(
                f"{bench.describe()}\n\n| Work | Against | Theirs | Ours | Figure | Target | Reached |\n|{'---|' * 7}"
            )
            for name in arguments.parts or PARTS:
                if not (arguments.random_weights and name in NEEDS_DOWNLOAD):
                    start = time.monotonic()
                    for row in PARTS[name](bench):
                        print(f"| {' | '.join(row)} |", flush=True)
                    bench.unload()
                    print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)


main()
