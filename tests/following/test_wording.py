import pytest

from streamav_utils.cases import Case, Update
from streamav_utils.metrics.wording import (
    asks_only_for_sound,
    picture_prompt,
    quotations,
    sentences,
    update_sentences,
)


@pytest.mark.parametrize(
    ("prompt", "lines"),
    [
        ("She begins, <S>Good night<E>. Then adds <S>to you.<E>", ["Good night", "to you."]),
        ('A "retro" host: <S>Say "cheese"<E>', ['Say "cheese"']),
        ('A man says, "Come in." She replies: "Thanks!"', ["Come in.", "Thanks!"]),
        ("He whispers, “It’s here.”", ["It’s here."]),
        ("The dog's owner calls, 'Don't run!' at the neighbours' gate.", ["Don't run!"]),
        ("She says, ‘It’s late.’", ["It’s late."]),
        ("Elle dit : « Bonjour ! » Er sagt: „Hallo.“", ["Bonjour !", "Hallo."]),
        ("他说：“你好。”她说：「再见！」", ["你好。", "再见！"]),
        ('"We ride at dawn," says the captain.', ["We ride at dawn,"]),
        ('A woman in a t-shirt says, "Hi." He answers, his voice soft, ""Hello.""', ["Hi.", "Hello."]),
        ('A neon sign that says "OPEN", in the style of "Blade Runner."', []),
        ('A sign reads, "No entry."', []),
        ("Auf dem Schild steht: „Kein Zutritt“", []),
        ('A jar labelled "Jam" falls with a "thud".', []),
        ('A 12" record beside a 7" one.', []),
        ("The cats' bowls and the dogs' beds, in the '90s.", []),
        ('He says "..." and <S> <E>', []),
    ],
)
def test_quotations_that_are_surely_speech(prompt, lines):
    assert [one.text for one in quotations(prompt) if one.spoken == "yes"] == lines


def test_sentences_keep_writing_and_drop_speech_and_sound():
    prompt = 'A sign reads "Shut". A man sighs, "Oh no. Not again." and goes.\nDusk. Audio: wind and rain.'
    assert sentences(prompt) == ['A sign reads "Shut".', "A man sighs, and goes.", "Dusk."]


def test_no_word_of_an_endless_sentence_is_lost():
    words = [f"w{number}" for number in range(100)]
    assert [piece.split() for piece in sentences(" ".join(words))] == [words[:40], words[40:80], words[80:]]


@pytest.mark.parametrize("letter", "狗ねก")
def test_a_long_sentence_without_spaces_comes_in_pieces(letter):
    assert sentences(letter * 80 + "。") == [letter * 40, letter * 40 + "。"]


@pytest.mark.parametrize(
    ("text", "label", "expected"),
    [
        ("Soft, slow piano music starts.", None, True),
        ("<AUDCAP>Thunder.<ENDAUDCAP>", None, True),
        ("The ball turns yellow, and a bell is heard.", None, False),
        ("A dog barks.", "Audio-only", True),
        ("A music box opens.", "Video-only", False),
    ],
)
def test_updates_to_the_sound(text, label, expected):
    assert asks_only_for_sound(Update("P1", 5, text, label)) is expected


def test_an_update_to_the_sound_leaves_the_pictures_prompt_in_force():
    hum, kite = Update("P1", 5, "A hum starts."), Update("P2", 10, "A boy runs on sand. A kite rises.")
    case = Case("a", "A boy runs on sand.", (hum, kite))
    assert [picture_prompt(case, time_s) for time_s in (0, 7, 10)] == [case.prompt, case.prompt, kite.prompt]
    assert update_sentences(case, kite) == (["A boy runs on sand."], ["A kite rises."])
