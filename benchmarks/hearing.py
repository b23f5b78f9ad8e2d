"""LLM Transcribe's work against Transformers' own pipeline and faster-whisper, and what ten times the audio costs."""

import statistics
import sys

import numpy as np
from peak import in_a_new_process
from support import assets, speech

_FASTER_WHISPER = "faster-whisper==1.2.1"
# Each side defines `hear`. It is warmed up on the first file, and timed on the second.
_OURS = """
from pathlib import Path
from resident_llm.core.options import ModelOptions, SpeechOptions
from resident_llm.core.values import Job
from resident_llm.core.watcher import Watcher
from resident_llm.media.sound import Soundtrack
from resident_llm.pipeline import Pipeline
from resident_llm.tasks.speech.transcribe import transcribe
pipeline, job = Pipeline(), Job("whisper-small", ModelOptions(precision=sys.argv[4]))
def hear(path):
    return transcribe(pipeline, job, [Soundtrack(Path(path), path)], SpeechOptions(), Watcher()).transcripts[0].text
"""
_PIPELINE = """
import scipy.io.wavfile, transformers
transformers.logging.set_verbosity_error()
pipeline = transformers.pipeline("automatic-speech-recognition", sys.argv[4], dtype=sys.argv[5], device="cpu")
def hear(path):
    samples = scipy.io.wavfile.read(path)[1].astype("float32") / 32768
    return pipeline(samples, return_timestamps=True, generate_kwargs={"num_beams": 1})["text"]
"""
_FASTER = """
sys.path.append(sys.argv[5])
import os, faster_whisper
model = faster_whisper.WhisperModel(sys.argv[4], "cpu", compute_type="int8", cpu_threads=os.cpu_count())
def hear(path):
    return "".join(segment.text for segment in model.transcribe(path, beam_size=1, vad_filter=True)[0])
"""
_TIMED = """
from support import speech
hear(sys.argv[1])
start = time.perf_counter()
text = hear(sys.argv[2])
print(time.perf_counter() - start, speech.word_error_rate(" ".join(speech.SENTENCES * int(sys.argv[3])), text))
"""


def _recording(bench, repeats):
    """Almost all speech, so that leaving out the pauses gains nothing."""
    parts = [part for sentence in speech.SENTENCES for part in (speech.said(sentence), speech.silence(0.4))]
    return speech.write_wav(bench.scratch / f"{repeats}.wav", np.concatenate(parts * repeats))


def _measured(bench, side, repeats, *arguments):
    """Seconds, the word error rate, and megabytes."""
    warming = speech.write_wav(bench.scratch / "short.wav", speech.said("Good morning."))
    words = (side + _TIMED, warming, _recording(bench, repeats), repeats, *arguments)
    runs = [(*figures, peak / 1e6) for figures, peak in (in_a_new_process(*words) for _ in range(bench.runs))]
    return list(map(statistics.median, zip(*runs, strict=True)))


def _faster_whisper():
    def install(folder):
        packages = (_FASTER_WHISPER, "ctranslate2", "onnxruntime", "flatbuffers", "protobuf")
        assets.uv_install("--no-deps", "--target", folder, *packages)

    def convert(folder):
        program = "import sys; sys.path.append(sys.argv[1]); from ctranslate2.converters import TransformersConverter;"
        program += "TransformersConverter(sys.argv[2], copy_files=['tokenizer.json']).convert(sys.argv[3], force=True)"
        assets.run(sys.executable, "-c", program, library, assets.snapshot("whisper-small"), folder)

    library = assets.built("faster-whisper", install)
    return assets.built("faster-whisper-small", convert), library


def _described(seconds, errors, megabytes):
    return f"{seconds:.1f} s, {errors:.1%} word errors"


def transcription(bench):
    model = assets.snapshot("whisper-small")
    peers = (
        ("auto", "Transformers' pipeline, as it comes", (_PIPELINE, model, "auto")),
        ("bfloat16", "The same in bfloat16", (_PIPELINE, model, "bfloat16")),
        ("float32", "The same in float32", (_PIPELINE, model, "float32")),
        ("auto", "faster-whisper in int8", (_FASTER, *_faster_whisper())),
    )
    for precision, peer, (side, *arguments) in peers:
        theirs, ours = _measured(bench, side, 4, *arguments), _measured(bench, _OURS, 4, precision)
        ratio = theirs[0] / ours[0]
        target = ("1×", "yes" if ratio >= 1 else "no") if side == _PIPELINE else ("", "")
        yield (
            f"Two minutes of speech, {precision}",
            peer,
            _described(*theirs),
            _described(*ours),
            f"{ratio:.2f}× as fast",
            *target,
        )


def transcription_growth(bench):
    small, large = (_measured(bench, _OURS, repeats, "auto") for repeats in (4, 40))
    time, memory = large[0] / small[0], large[2] / small[2]
    yield (
        "Twenty minutes of speech",
        "Two minutes",
        *(f"{_described(*figures)}, {figures[2]:.0f} MB" for figures in (small, large)),
        f"{time:.1f}× the time, {memory:.2f}× the memory",
        "12× and 1.3× at most",
        "yes" if time <= 12 and memory <= 1.3 else "no",
    )


PARTS = {"speech": transcription, "speech-growth": transcription_growth}
