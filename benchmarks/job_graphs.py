"""Whole jobs, as graphs for ComfyUI. A run's number picks its idea and its pictures, so that no cache has met them."""

import json

import numpy as np
from PIL import Image as Pillow
from support import films

GENERATOR = "wan"
CRITERIA = ["a cat", "a red scarf", "soft daylight", "a wooden table", "no lettering"]
_IDEAS = [
    "a fox runs through a snowy forest",
    "a baker slides a loaf into an oven",
    "a sailing boat leaves a harbour",
    "a girl flies a kite on a hill",
    "a horse gallops along a beach",
    "a train crosses a bridge at night",
    "a painter climbs a ladder",
    "an old man feeds pigeons in a square",
    "two children chase a paper boat down a gutter",
    "a diver swims past a wreck",
    "a tram stops in the rain",
]
_MOTIONS = ["turns its head", "yawns", "blinks slowly", "looks up", "licks its paw", "walks away", "falls asleep"]
# SmolVLM adds next to nothing to an idea, and a short one would fail the guide's check of length.
_LATER_MOTIONS = "then stretches its front legs, twitches its ears and settles down again on the floor in the warm sun"
_PHOTOS = ("chelsea", "coffee", "astronaut", "rocket")
_SIDE = 512
# Each is 200 words long once a place and a light are put in.
_FINISHED_PROMPT = (
    "A colour photograph of a woman in a straw hat and a green dress, standing in {place}. She holds a wicker basket "
    "against her hip and reaches up for a ripe apple with her free hand. Her sleeves are rolled to the elbow, and a "
    "few strands of hair have come loose from her braid. The dress is washed linen with wooden buttons, creased at "
    "the waist and stained with grass along the hem. The basket is half full, and its handle is bound with cord. "
    "Rows of old trees run away behind her, their trunks grey with lichen and their branches propped on forked poles. "
    "A ladder leans against the nearest tree, and fallen fruit lies in the long grass around its feet. Far off, a "
    "stone wall follows the slope down to a farmhouse with a red roof. {light} comes from the left and throws long "
    "shadows across the ground. The main colours are green, gold and brown. The camera is at eye level and shows her "
    "from the knees up, a little right of centre. Her face and the apple are in sharp focus, and the distant trees "
    "dissolve into a soft blur."
)
_PLACES = ("an orchard", "a walled garden", "a hillside orchard", "a quiet valley", "a farm orchard")
_LIGHTS = ("Warm evening sun", "Low morning sun", "Bright autumn sun")
_CHANGES = ("make the dress blue", "make the roof black", "make the hat white", "make the dress yellow")


def _nth(choices, number):
    return choices[number % len(choices)]


def _picture(photo, number):
    whole = films.photo(photo)
    side = min(whole.size) - 40
    left, top = divmod(number % 1600, 40)
    return whole.resize((_SIDE, _SIDE), Pillow.LANCZOS, box=(left, top, left + side, top + side))


def _save_picture(path, photo, number):
    _picture(photo, number).save(path)
    return path.name


class Graphs:
    """Every widget is at its default but for temperature, which is 0 so that all sides write the same."""

    def __init__(self, comfy, model):
        self._comfy, self._model = comfy, model

    def _node(self, kind, **inputs):
        return self._comfy.node(kind, model=self._model, temperature=0, **inputs)

    def _written(self, number, **inputs):
        return self._node("ResidentLLMWritePrompt", generator=GENERATOR, seed=number, **inputs)

    def prompts(self, number, count):
        return {"llm": self._written(number, idea=_nth(_IDEAS, number), variations=count)}

    def story(self, number, count):
        idea = f"{_nth(_IDEAS, number)}. Later, {_nth(_IDEAS, number + 3)}"
        inputs = {"idea": idea, "generator": GENERATOR, "shots": count, "seconds": 4 * count, "seed": number}
        return {"llm": self._node("ResidentLLMWriteStory", **inputs)}

    def with_a_sampler(self, number):
        """A prompt, and then a node that takes all memory."""
        sampler = self._comfy.node("ProbeEvictingSampler", text=["llm", 0])
        return {**self.prompts(number, 1), "sampler": sampler}

    def revision(self, number, count):
        prompt = _FINISHED_PROMPT.format(place=_nth(_PLACES, number), light=_nth(_LIGHTS, number))
        # A new opening, since every side would otherwise have read most of it in the run before.
        return {"llm": self._written(number, kept_answer=f"Take {number}. {prompt}", change=_nth(_CHANGES, number))}

    def prompts_from_a_frame(self, number, count):
        frame = _save_picture(self._comfy.input / f"frame-{number}.png", "chelsea", number)
        idea = f"the cat {_nth(_MOTIONS, number)}, {_LATER_MOTIONS}"
        return {
            "frame": self._comfy.node("LoadImage", image=frame),
            "llm": self._written(number, idea=idea, first_frame=["frame", 0], variations=count),
        }

    def _pictures(self, folder, number, count):
        folder.mkdir(exist_ok=True)
        numbers = range(number * 16, number * 16 + count)
        return [_save_picture(folder / f"{one}.png", _nth(_PHOTOS, one), one) for one in numbers]

    def captions(self, number, count, **inputs):
        folder = self._comfy.input / f"set-{number}"
        self._pictures(folder, number, count)
        inputs = {"folder": str(folder), "preset": "lora-style", "trigger_word": "ohwx", **inputs}
        return {"llm": self._node("ResidentLLMCaptionFolder", **inputs)}

    def description(self, number, count):
        """From `count` frames of a pan over a photo. None repeats."""
        frames = [np.asarray(_picture("coffee", (number + step) * 40 + number % 40)) for step in range(36)]
        film = films.write_film(self._comfy.input / f"film-{number}.mp4", frames, rate=12)
        inputs = {"prompt": "", "preset": "video-description", "video": ["film", 0], "video_frames": count}
        return {
            "film": self._comfy.node("LoadVideo", file=film.name),
            "llm": self._node("ResidentLLMGenerate", **inputs),
        }

    def best(self, number, count, criteria=CRITERIA):
        names = self._pictures(self._comfy.input, number, count)
        return {
            "images": self._comfy.node("ProbeFiles", names=json.dumps(names)),
            "llm": self._comfy.node(
                "ResidentLLMJudge", model=self._model, images=["images", 0], criteria="\n".join(criteria)
            ),
        }
