"""Runs, stops, kills, edits and undos in any order never lose or double text."""

import contextlib
import random
import re
import shutil

import pytest
from support.scripted import script

from resident_llm.core.errors import InputError, StoppedError
from resident_llm.tasks.dataset import record, store, undo

# The steps of a write or an undo. A kill comes before any of them.
_STEPS = [
    (record.Record, "note"),
    (record.Record, "set_landed"),
    (record.Record, "forget"),
    (record.Record, "unmark"),
    (store, "write_atomically"),
    (undo, "write_atomically"),
]


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_after(steps):
    def mortal(call):
        def step(*arguments):
            nonlocal steps
            if (steps := steps - 1) < 0:
                raise Killed
            return call(*arguments)

        return step

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed, StoppedError):
        for owner, name in _STEPS:
            patch.setattr(owner, name, mortal(getattr(owner, name)))
        yield


class Life:
    def __init__(self, folder, seed):
        self.folder, self.random, self.count = folder, random.Random(seed), 0
        self.own = {}  # by file, the person's words that must be in it
        self.is_corrected = set()
        self.before_runs = []  # for each run that changed something, its files' earlier bytes
        for _ in range(3):
            self.add_image()
            self.edit()

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.path.glob("*.txt")}

    def image(self):
        return self.random.choice(sorted(self.folder.path.glob("*.png")))

    def add_image(self, name=None):
        self.count += 1
        self.folder.paint(**{f"{name or self.count}_png": (self.count, 0, 0)})

    def change_image(self):
        self.add_image(self.image().stem)

    def edit(self):
        self.count += 1
        path, word = self.image().with_suffix(".txt"), f"mine{self.count}é"
        text = _text(self.files().get(path.name, b""))
        path.write_bytes(f"{word} {text}\r\n".encode(self.random.choice(["utf-8", "utf-8-sig", "utf-16"])))
        self.own[path.name] = [*self.own.get(path.name, []), word]
        if "<" in text:
            self.is_corrected.add(path.name)
        for before in self.before_runs:
            before.pop(path.name, None)

    def copy(self):
        self.count += 1
        there = self.folder.path.with_name(f"copy{self.count}")
        self.folder.path = shutil.copytree(self.folder.path, there, copy_function=shutil.copyfile)

    def settings(self):
        pick = self.random.choice
        return {
            "prompt": script(label=pick("ab")),
            "existing": pick(["skip", "overwrite", "append", "append"]),
            "trigger_word": pick(["", "ohwx"]),
            "max_image_side": pick([512, 512, 256]),
            "seed": self.random.randrange(1000),
            "max_new_tokens": pick([64, 512]),
        }

    def run(self, steps=10**9, **settings):
        settings, before = settings or self.settings(), self.files()
        with killed_after(steps):
            self.folder.caption(**settings)
        with self.folder.store() as opened:
            step = undo.last_step(opened)
        changed = {name: before.get(name) for name, data in self.files().items() if data != before.get(name)}
        if changed:
            self.before_runs.append({"step": step, **changed})
        for name in changed.keys() - self.is_corrected if settings["existing"] == "overwrite" else ():
            self.own.pop(name, None)  # asked for; `rewind` sees that they come back
        assert settings["existing"] != "skip" or not any(changed.values())

    def stop(self):
        self.run(**self.settings(), stop_after=self.random.randrange(1, 4))

    def kill(self):
        self.run(self.random.randrange(1, 12))

    def run_twice(self):
        self.run(**(settings := self.settings()))
        assert self.folder.caption(**{**settings, "seed": 1000}).written == 0
        assert len(self.files()) == len(list(self.folder.path.glob("*.png")))

    def undo(self):
        with killed_after(self.random.choice([99, 99, 1, 2, 3, 4])), contextlib.suppress(InputError):
            step = self.folder.undo().step
            for before in (before for before in self.before_runs if before["step"] == step):
                assert all(self.files().get(name) == data for name, data in before.items() if name != "step")
            self.before_runs = [before for before in self.before_runs if before["step"].id < step.id]

    def rewind(self):
        earliest = {name: data for before in reversed(self.before_runs) for name, data in before.items()}
        with pytest.raises(InputError, match="nothing to undo"):
            for _ in range(99):
                self.folder.undo()
        assert all(self.files().get(name) == data for name, data in earliest.items() if name != "step")

    def check(self):
        files = self.files()
        for name, words in self.own.items():
            assert all(_text(files[name]).count(word) == 1 for word in words), name
        for text in map(_text, files.values()):
            assert text.count("ohwx") <= 1
            # A question can stand once as the caption itself, and once as appended to it.
            assert all(len(re.findall(f"<{label} ", text)) <= 2 for label in "ab"), text
            assert len(answers := re.findall("<.*?>", text)) == len(set(answers)), text


def _text(data):
    return data.decode("utf-16" if data.startswith(b"\xff\xfe") else "utf-8-sig").strip()


@pytest.mark.parametrize("seed", range(8))
def test_a_datasets_life(folder, seed):
    life = Life(folder, seed)
    events = [life.add_image, life.change_image, life.edit, life.copy, life.undo, life.run_twice]
    events += 2 * [life.run, life.stop, life.kill]
    for _ in range(30):
        life.random.choice(events)()
        life.check()
    life.rewind()
