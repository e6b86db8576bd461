"""Reading a prompt: the lines that it wants spoken, and the pieces of it that a picture can show."""

import re
from typing import Literal, NamedTuple

from streamav_utils.cases import Case, Update

_QUOTED = re.compile(
    r"""<S>(?P<tagged>.*?)<E>
    | (?<![\w"])"+([^"]+)"+ | [“„]([^“”]+)[”“] | «([^»]+)» | [「『]([^」』]+)[」』] | (?<=[\u3040-\u9fff])"([^"]+)"
    | (?<![\w'’])['‘](?=\w)((?:[^'‘’]|(?<=\w)['’](?=\w))+)['’](?!\w)""",
    re.DOTALL | re.VERBOSE,
)
# Dialogue is punctuated alike in many languages: it is set off from its lead-in, and ends as a sentence does.
_SET_OFF, _CLOSED = re.compile(r"(?:^|[^\w\s])\s*$"), re.compile(r"[.!?…,。！？，।]\s*$")
# These words only cast doubt. A quotation that follows one still counts if it is heard.
_OF_WRITING = re.compile(
    r"\b(?:signs?|banners?|posters?|label\w*|logos?|caption\w*|\w*titled?|text|written|reads|reading)\b[^.!?\"”]*$",
    re.IGNORECASE,
)
_SOUND_CAPTION = re.compile(
    r"<AUDCAP>.*?(?:<ENDAUDCAP>|$)|(?:^|(?<=[.\n]))\s*(?:Audio|Sound):.*", re.IGNORECASE
)
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=[。！？；])|\n")
_CLAUSE_END = re.compile(r",\s+|[，、]|\s+(?:as|while)\s+")
_SHORTEST_CLAUSE = 4
# Up to 40 words. In scripts without spaces, from Thai to Chinese, each character counts as a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_SHORT_TEXT = re.compile(rf"(?:(?:[{_UNSPACED}][，。！？；、]*|[^\s{_UNSPACED}]+)\s*){{1,40}}")
_OF_SOUND = re.compile(
    r"""\b(?: sounds?|soundtrack|audio|audible|hears?|heard|music|melody|voice(?:-?over)?s?|narrat\w+|hums?|humming
            |noises?|echo\w*|volume|louder|quieter|silence|off-?screen|rings?\s+like )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_OF_ENDING = re.compile(
    r"\b(?:stops|ceases|disappears?|vanish(?:es)?|fades? away|is gone|no longer)\b", re.IGNORECASE
)


class Quotation(NamedTuple):
    """`spoken` is what the prompt alone says of whether the words are to be said aloud."""

    text: str
    spoken: Literal["yes", "maybe", "unlikely"]


def quotations(prompt: str) -> list[Quotation]:
    """What a prompt puts between Ovi's `<S>` and `<E>` or, failing that, in quotation marks.

    >>> [one.spoken for one in quotations('A sign reads "Exit". A "retro" host says, "Good night."')]
    ['unlikely', 'maybe', 'yes']
    """
    found = list(_QUOTED.finditer(prompt))
    tagged = [match for match in found if match["tagged"]]
    return [one for one in map(_quotation, tagged or found) if re.search(r"\w", one.text)]


def _quotation(match: re.Match[str]) -> Quotation:
    text, before = match[match.lastindex or 0].strip(), match.string[: match.start()]
    dialogue, writing = _SET_OFF.search(before) and _CLOSED.search(text), _OF_WRITING.search(before)
    if match["tagged"] or (dialogue and not writing):
        return Quotation(text, "yes")
    refers_back = any(text.lower().rstrip(".,") in one[0].lower() for one in _QUOTED.finditer(before))
    return Quotation(text, "unlikely" if (writing or refers_back) and not dialogue else "maybe")


def sentences(prompt: str) -> list[str]:
    """A prompt's sentences, without its speech and its caption of the sound. A long one comes in pieces.

    >>> sentences("A cat sits. It says <S>Hello.<E> and leaves. <AUDCAP>Purring.<ENDAUDCAP>")
    ['A cat sits.', 'It says and leaves.']
    """
    seen = _SOUND_CAPTION.sub(" ", prompt)
    seen = _QUOTED.sub(lambda match: " " if _quotation(match).spoken == "yes" else match[0], seen)
    pieces = (piece for sentence in _SENTENCE_END.split(seen) for piece in _SHORT_TEXT.findall(sentence))
    return [" ".join(piece.split()) for piece in pieces if re.search(r"\w", piece)]


def _clauses(prompt: str) -> list[str]:
    """The sentences cut at commas, "as" and "while". A scrap of under four words joins its neighbour.

    >>> _clauses("Slowly, she opens an umbrella as the bus pulls away.")
    ['Slowly, she opens an umbrella', 'the bus pulls away']
    """
    found = []
    for sentence in sentences(prompt):
        pieces: list[str] = []
        for piece in _CLAUSE_END.split(sentence.rstrip(".!?; ")):
            if pieces and len(pieces[-1].split()) < _SHORTEST_CLAUSE:
                piece = f"{pieces.pop()}, {piece}"
            pieces.append(piece)
        if len(pieces) > 1 and len(pieces[-1].split()) < _SHORTEST_CLAUSE:
            pieces[-2:] = [", ".join(pieces[-2:])]
        found += pieces
    return found


def asks_only_for_sound(update: Update) -> bool:
    """By its label. Without one, when every clause has a word such as "music", "heard" or "voice"."""
    if update.modality:
        return update.modality == "Audio-only"
    return all(map(_OF_SOUND.search, _clauses(update.visual_prompt or update.prompt)))


def picture_prompt(case: Case, time_s: float) -> str:
    """The prompt in force for the picture. An update to the sound leaves the one before it in force."""
    started = [one for one in case.updates if one.start_s <= time_s and not asks_only_for_sound(one)]
    texts = (update.visual_prompt or update.prompt for update in reversed(started))
    return next(filter(sentences, texts), case.prompt or "")


def update_sentences(case: Case, update: Update) -> tuple[list[str], list[str]]:
    """The sentences of the picture's prompt before an update, and those that the update adds."""
    old, new = (sentences(picture_prompt(case, update.start_s - early_s)) for early_s in (1e-6, 0))
    return old, [sentence for sentence in new if sentence not in old]


def is_about_an_ending(sentence: str) -> bool:
    """An encoder finds "the rain stops" closest to a picture of rain, so for such a sentence a fall counts."""
    return bool(_OF_ENDING.search(sentence))
