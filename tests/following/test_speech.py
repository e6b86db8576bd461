"""Which quotations SpeechWER holds a video to, and in which languages."""

import numpy as np
import pytest
from support.videos import tone

BLACK = [np.zeros(3, np.uint8)] * 4
ASKS = 'A man asks, "Where are the keys?" '
BOTH = "Where are the keys? They are on the table."


@pytest.fixture
def heard(score, models):
    def row(prompt, says, english=True):
        models.says, models.english = says, english
        return score(BLACK, prompt, metrics=["SpeechWER"], sound=tone(4)).observations.iloc[0]

    return row


@pytest.mark.parametrize(
    "rest",
    [
        'A woman in a green t-shirt says, "They are on the table."',
        'She answers, her voice soft, "They are on the table."',
        'She answers, ""They are on the table.""',
        'She answers, "They are on the table." As she mentions "the table," she points.',
        'She puts down a sign and says "they are on the table"',
        'Under a sign that reads "Exit", she says "they are on the table".',
        "Eine Frau, die ein Schild hält, sagt „They are on the table“.",
    ],
)
def test_perfect_speech_has_no_errors(heard, rest):
    assert heard(ASKS + rest, BOTH)["value"] == 0


def test_a_line_that_is_left_out_counts_whatever_the_speaker_wears(heard):
    row = heard(ASKS + 'A woman in a t-shirt says, "They are on the table."', "Where are the keys?")
    assert row["value"] == pytest.approx(5 / 9)


@pytest.mark.parametrize(
    "rest", ['A sign reads, "No entry."', "Auf dem Schild steht: „Kein Zutritt“", 'It falls with a "thud".']
)
def test_an_unheard_quotation_that_may_not_be_speech_leaves_the_video_unscored(heard, rest):
    row = heard(ASKS + rest, "Where are the keys?")
    assert row["status"] == "not_applicable"
    assert row["reason"].startswith("cannot tell whether")


def test_other_languages_are_not_normalised_as_english(heard):
    """The English normaliser drops "um" and reads "oh" as a zero."""
    assert heard("Er sagt: „Ich komme um zwanzig Uhr.“", "ich komme zwanzig Uhr", False)["value"] == 0.2
    assert heard("Er sagt: „Um 20 Uhr.“", "Um zwanzig Uhr.", False)["status"] == "not_applicable"


@pytest.mark.parametrize("line", ["我们明天见。", "我們明天見。", "मेरा नाम राम है।", "Привет!"])
def test_other_scripts_are_unscored_without_listening(heard, models, line):
    row = heard(f"She says: “{line}”", line)
    assert (row["status"], models.loaded) == ("not_applicable", set())
    assert "is not in English" in row["reason"]


def test_speech_that_whisper_cannot_write_down_is_unscored(heard):
    assert heard("Anasema: “Nina vitabu ishirini.”", None)["status"] == "not_applicable"
