"""Reading a prompt: the lines that it wants spoken, and the pieces of it that a picture can show."""

import re

from streamav_utils.cases import Case, Update

_QUOTED = re.compile(
    r"""<S>(?P<tagged>.*?)<E>
    | (?<![\w"])"([^"]+)" | [“„]([^“”]+)[”“] | «([^»]+)» | [「『]([^」』]+)[」』] | (?<=[\u3040-\u9fff])"([^"]+)"
    | (?<![\w'’])['‘](?=\w)((?:[^'‘’]|(?<=\w)['’](?=\w))+)['’](?!\w)""",
    re.DOTALL | re.VERBOSE,
)
# What comes just before a quotation that is written, a name or a noise, and so is not speech.
_NOT_SPOKEN = re.compile(
    r"""(?: \b(?: signs?|banners?|posters?|labels?|logos?|captions?|subtitles?|titles?|text|slogan|headline|letters
                |screen|shirt|graffiti|inscription ) \b (?:\s+(?!and\b)[\w-]+){0,4}?
            \s+ (?:reads?|reading|says?|saying|shows?|showing|displays?|displaying|spells?|spelling|the\s+words?)
          | \b(?: sign|banner|label(?:l?ed)?|logo|caption(?:ed)?|subtitle|(?:en)?titled?|text|slogan|headline|written
                |marked|named|called|reads|reading|style\s+of|inspired\s+by|film|movie|song|an?|loud|soft|sharp )
        ) \s*[:,]?\s*$""",
    re.IGNORECASE | re.VERBOSE,
)
_SOUND_CAPTION = re.compile(
    r"<AUDCAP>.*?(?:<ENDAUDCAP>|$)|(?:^|(?<=[.\n]))\s*(?:Audio|Sound):.*", re.IGNORECASE
)
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+|(?<=[。！？；])|\n")
_CLAUSE_END = re.compile(r",\s+|[，、]|\s+(?:as|while)\s+")
_SHORTEST_CLAUSE, _LONGEST_SENTENCE = 4, 40
_OF_SOUND = re.compile(
    r"""\b(?: sounds?|soundtrack|audio|audible|hears?|heard|music|melody|voice(?:-?over)?s?|narrat\w+|hums?|humming
            |noises?|echo\w*|volume|louder|quieter|silence|off-?screen|rings?\s+like )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_OF_ENDING = re.compile(
    r"\b(?:stops|ceases|disappears?|vanish(?:es)?|fades? away|is gone|no longer)\b", re.IGNORECASE
)


def spoken_lines(prompt: str) -> list[str]:
    """What a prompt puts between Ovi's `<S>` and `<E>` or, failing that, in quotation marks.

    >>> spoken_lines('Under a sign that reads "Exit", she says, "It\\'s late."')
    ["It's late."]
    """
    found = [match for match in _QUOTED.finditer(prompt) if _is_spoken(match)]
    tagged = [match for match in found if match["tagged"]]
    lines = (match[match.lastindex or 0].strip() for match in tagged or found)
    return [line for line in lines if re.search(r"\w", line)]


def _is_spoken(quotation: re.Match[str]) -> bool:
    before = quotation.string[max(0, quotation.start() - 100) : quotation.start()]
    return bool(quotation["tagged"]) or not _NOT_SPOKEN.search(before)


def sentences(prompt: str) -> list[str]:
    """A prompt's sentences, without its speech and its caption of the sound. Each fits a text encoder.

    >>> sentences("A cat sits. It says <S>Hello.<E> and leaves. <AUDCAP>Purring.<ENDAUDCAP>")
    ['A cat sits.', 'It says and leaves.']
    """
    text = _QUOTED.sub(lambda match: " " if _is_spoken(match) else match[0], _SOUND_CAPTION.sub(" ", prompt))
    split = [sentence.split() for sentence in _SENTENCE_END.split(text) if re.search(r"\w", sentence)]
    return [
        " ".join(words[start : start + _LONGEST_SENTENCE])
        for words in split
        for start in range(0, len(words), _LONGEST_SENTENCE)
    ]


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
