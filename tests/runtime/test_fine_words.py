import random
import unicodedata

import pytest

from acclimate._runtime.examples import Example, Trigger
from acclimate._runtime.words import needs_fine_words, split_words


def spell(text, fine):
    return [text[start:end] for start, end in split_words(text, fine=fine)]


def test_fine_words_end_where_a_number_meets_letters():
    assert spell("20mg of B12.", fine=True) == ["20", "mg", "of", "B", "12", "."]
    assert spell("20mg of B12.", fine=False) == ["20mg", "of", "B12", "."]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_fine_words_are_korean_syllables_however_they_are_stored(form):
    found = spell(unicodedata.normalize(form, "LG는 서울에"), fine=True)
    assert [unicodedata.normalize("NFC", word) for word in found] == ["LG", "는", "서", "울", "에"]


def test_fine_words_cover_every_visible_character_once():
    chooser = random.Random(0)
    for _ in range(300):
        text = "".join(chooser.choices("aé1٣ \n\u0301한\u1112\u1161中-😀", k=12))
        assert "".join(spell(text, fine=True)) == "".join(text.split())


def test_fine_words_are_chosen_only_for_spans_that_need_them():
    def marked(start, end, kind="dose", text="take 20mg"):
        return Example(text, events=(Trigger(start, end, kind),))

    assert needs_fine_words([marked(5, 7)])
    assert needs_fine_words([marked(0, 2, text="서울에")])
    assert needs_fine_words([marked(5, 9)] * 200 + [marked(7, 9, "unit")])
    assert not needs_fine_words([marked(5, 9)] * 200 + [marked(5, 7)])
    assert not needs_fine_words([marked(1, 3)])
