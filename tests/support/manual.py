"""A long document with known answers: made-up facts, each on its own page, among pages of everyday prose."""

import io
import random
import textwrap

# A fact, and a question about it in other words. The ranking was not tuned on them.
FACTS = (
    ("The harbour lantern is refilled with rapeseed oil every ninth day.", "How often do they refill the lantern?"),
    ("Mirela Okonkwo restored the ceiling fresco in 1987.", "Who restored the fresco?"),
    ("Visitors may not bring bicycles past the eastern gate.", "Can I take my bicycle inside?"),
    ("The kiln must cool for thirty hours before it is opened.", "How long is the cooling time of a kiln?"),
    ("Ultramarine was ground from stones bought in Herat.", "Where did the ultramarine pigment come from?"),
    ("Apprentices are paid 410 crowns at each new moon.", "What is an apprentice's pay?"),
    ("The bronze bell cracked during the frost of 1709.", "When did the bell crack?"),
    ("Wet plates keep for ten minutes in summer.", "How long does a wet plate last?"),
    ("The puppet called Grimsby has a beard of horsehair.", "What is Grimsby's beard made of?"),
    ("Error E47 means that the ink ribbon is jammed.", "My printer shows E47. What is wrong?"),
    ("Refunds are given within fourteen days, with a receipt.", "What is the refund policy?"),
    ("The orchard yields quinces, medlars and a few walnuts.", "Which fruits grow in the orchard?"),
    ("Captain Señor Ibáñez mapped the reef on his second voyage.", "What did Ibanez map?"),
    ("Varnish turns cloudy if the humidity passes 70 percent.", "Why is my varnish clouding?"),
    ("The library lends at most six manuscripts to one reader.", "How many manuscripts can be borrowed?"),
    ("Rehearsals of the choir start at a quarter past seven.", "What time does the choir rehearse?"),
    ("The dragon's scales should be painted in verdigris, never in gold.", "What colour are the scales of the dragon?"),
    ("A spare key to the darkroom hangs behind the barometer.", "I am locked out of the darkroom, where is a key?"),
    ("Glaciers carved the valley some twelve thousand years ago.", "How was the valley formed?"),
    ("Physicians on the island treat burns with honey.", "What do doctors there put on a burn?"),
)


def prose():
    """Python's own manual, which comes with it. It has many of the questions' words, such as error, key and time."""
    from pydoc_data.topics import topics

    return " ".join(" ".join(topics.values()).encode("ascii", "ignore").decode().split())


def pdf(pages):
    """With the page of each fact. Each fact's subject also turns up on another page, without the answer."""
    from reportlab.pdfgen.canvas import Canvas

    chance = random.Random(7)
    places = chance.sample(range(1, pages + 1), len(FACTS))
    planted = {page: [fact] for page, (fact, _) in zip(places, FACTS, strict=True)}
    for fact, _ in FACTS:
        planted.setdefault(chance.randint(1, pages), []).append(f"See also {max(fact.split(), key=len)}.")
    text = prose()
    canvas = Canvas(data := io.BytesIO())
    for page in range(1, pages + 1):
        start = page * 2400 % (len(text) - 2400)
        sentences = text[start : start + 2400].split(". ")
        for sentence in planted.get(page, ()):
            sentences.insert(chance.randint(0, len(sentences)), sentence.rstrip("."))
        for number, line in enumerate(textwrap.wrap(". ".join(sentences), 80)):
            canvas.drawString(30, 800 - 16 * number, line)
        canvas.showPage()
    canvas.save()
    return data.getvalue(), places
