"""Model-labelled captions of scikit-image's photos. What stands in square brackets is false, and all else true.

The threshold for doubt was chosen on the first two of each photo.
"""

import re

import skimage.data
from PIL import Image as Pillow

from .films import photo

CAPTIONS = {
    "astronaut": (
        "A smiling woman in an orange space suit stands in front of an American flag, with [a brown dog] beside her.",
        "An astronaut with short hair, wearing [a straw hat] and holding [a guitar]. There is a black helmet.",
        "The woman wears [a green dress] and smiles at the camera. "
        "A flag and a model of a space shuttle are behind her.",
        "woman, smile, space suit, flag, indoors, [beard], [outdoors], holding [a sword]",
    ),
    "chelsea": (
        "A tabby cat with green eyes and long whiskers, wearing [a red bow tie], next to [a glass of milk].",
        "cat, striped fur, pink nose, close-up, [sunglasses], [snow]",
        "[A black cat] with large eyes and pointed ears looks at the viewer. The background is blurred.",
        "The face of a brown cat, with fur and whiskers, and [a mouse] in [a wicker basket].",
    ),
    "coffee": (
        "A cup of coffee on a saucer, with a spoon and [a slice of chocolate cake], on a wooden table.",
        "An espresso in a small cup beside [an open book]. [A hand] rests on the table.",
        "[A blue mug] stands on a red saucer. A metal spoon lies beside it, near [sugar cubes].",
        "coffee, cup, foam, wood, from above, [croissant], [white tablecloth]",
    ),
    "rocket": (
        "A white rocket stands on a launch pad under a blue sky, between tall towers, with [a herd of cows] near it.",
        "A rocket at dusk, with bright lights and [a rainbow]. There is [a crowd of people].",
        "A tall rocket waits for its launch in the evening, surrounded by metal towers and [snowy mountains].",
        "rocket, sky, lights, launch site, [fire] and [smoke], [airplane]",
    ),
    "camera": (
        "A man in a dark coat looks through a camera on a tripod, next to [a bicycle], on the grass.",
        "A photographer with dark hair, under [an umbrella], with buildings in the distance and [a horse] behind him.",
        "A black and white photo of a man with a camera, in a field. He wears a coat and [a cowboy hat].",
        "[A woman] takes a picture outdoors, with a tripod, beside [a red car].",
    ),
    "motorcycle": (
        "A red motorcycle with a black seat is parked in a garage, with [a sleeping cat] and shelves.",
        "A motorbike with two wheels on [a sandy beach], beside [a palm tree] and cardboard boxes.",
        "[A yellow motorcycle] stands indoors on a concrete floor, with an engine and a headlight, and [a rider].",
        "motorcycle, vehicle, wheels, workshop, [rain], [traffic light]",
    ),
}


def write_dataset(folder):
    """Gives each file's false claims."""
    planted = {}
    for subject, captions in CAPTIONS.items():
        picture = Pillow.fromarray(skimage.data.stereo_motorcycle()[0]) if subject == "motorcycle" else photo(subject)
        for number, caption in enumerate(captions):
            picture.save(folder / f"{subject}{number}.png")
            (folder / f"{subject}{number}.txt").write_text(re.sub(r"[][]", "", caption))
            planted[f"{subject}{number}.png"] = re.findall(r"\[(.*?)\]", caption)
    return planted
