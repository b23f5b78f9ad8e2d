"""Synthetic speech whose words and times are known, with noise and music to put between."""

import io
import re
import subprocess
import wave

import av
import numpy as np

RATE = 16_000
SENTENCES = (
    "The old lighthouse keeper climbed the stairs every evening.",
    "Please bring the blue paint to the studio tomorrow morning.",
    "We waited at the station, but the train never came.",
    "My sister keeps a small garden behind the house, where she grows beans and flowers for the market.",
    "Nobody knew where the little dog had gone.",
    "The camera moves slowly across the empty room.",
    "Do you remember the song that we heard last summer?",
    "A cold wind was blowing from the mountains in the north.",
)


def said(text, voice="en-us"):
    """By espeak-ng, without the silence around it."""
    wav = subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "--stdout", text], capture_output=True, check=True)
    resampler = av.AudioResampler("flt", "mono", RATE)
    with av.open(io.BytesIO(wav.stdout)) as container:
        frames = [out for frame in (*container.decode(audio=0), None) for out in resampler.resample(frame)]
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    loud = np.flatnonzero(np.abs(samples) > 0.01)
    return samples[loud[0] : loud[-1]]


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def noise(seconds, level=0.05):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


def music(seconds):
    """Plucked chords over a drum."""
    beat = np.arange(RATE // 2) / RATE
    random = np.random.default_rng(1)
    bars = []
    for _ in range(int(2 * seconds) + 1):
        root = 220 * 2 ** (random.choice([0, 3, 5, 7, 10]) / 12)
        pitches = [root * interval * overtone for interval in (1, 1.26, 1.5) for overtone in (1, 2, 3)]
        chord = sum(np.sin(2 * np.pi * pitch * beat) * root / pitch for pitch in pitches) * np.exp(-3 * beat)
        bars.append(0.06 * chord + 0.2 * random.normal(size=len(beat)) * np.exp(-40 * beat))
    return np.concatenate(bars)[: round(seconds * RATE)].astype(np.float32)


def programme(say=said):
    """About a minute, with the fourth sentence across the 30 s mark. Gives the samples and each sentence's start."""
    fillers = [music(4), noise(3), silence(0.7), None, silence(0.6), music(5), noise(2), silence(1.5)]
    samples = silence(0)
    starts = []
    for sentence, filler in zip(SENTENCES, fillers, strict=True):
        samples = np.concatenate([samples, music(27.5 - len(samples) / RATE) if filler is None else filler])
        starts.append(len(samples) / RATE)
        samples = np.concatenate([samples, say(sentence)])
    samples = np.concatenate([samples, music(3)])
    return samples + noise(len(samples) / RATE, 0.003), starts


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return path


def words_of(text):
    return re.findall(r"[\w']+", text.lower())


def word_error_rate(wanted, heard):
    wanted, heard = words_of(wanted), words_of(heard)
    costs = list(range(len(heard) + 1))
    for row, word in enumerate(wanted, 1):
        above, costs = costs, [row]
        for at, other in enumerate(heard):
            costs.append(min(above[at] + (word != other), above[at + 1] + 1, costs[at] + 1))
    return costs[-1] / len(wanted)
