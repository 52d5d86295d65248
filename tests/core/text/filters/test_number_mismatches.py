import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqcore.text.columns import Words, text_array
from seqcore.text.filters.number_mismatches import unmatched_numbers


def differ(source, target, language="de"):
    """Both directions must agree."""
    sides = [Words.split(text_array(["", each, "7"])) for each in (source, target)]
    found = unmatched_numbers(sides, ("en", language))
    assert found.tolist() == unmatched_numbers(sides[::-1], (language, "en"))[::-1].tolist()
    forwards = (found != "").any(axis=0).tolist()
    assert forwards[::2] == [False, False]
    return forwards[1]


@pytest.mark.parametrize(
    ("source", "target", "language"),
    [
        ("at 6 pm", "um 18:00", "de"),
        ("from 6 to 8:30 p.m.", "de 18 h à 20 h 30", "fr"),
        ("at 12:30 am", "um 0:30 Uhr", "de"),
        ("at six in the evening", "um 18 Uhr", "de"),
        ("25 m2 of CO2", "25 m² CO₂", "de"),
        ("25 sq m", "25 m²", "de"),
        ("1/2 cup", "½ Tasse", "de"),
        ("5 dogs", "fünf Hunde", "de"),
        ("with 58 people", "с пятьюдесятью восемью людьми", "ru"),
        ("3 of five", "drei von 5", "de"),
        ("a dozen eggs", "12 Eier", "de"),
        ("the 17th century", "le XVIIe siècle", "fr"),
        ("on October 1", "10月1日", "ja"),
        ("on 3/10", "am 3. Oktober", "de"),
        ("125 million", "1億2,500万", "ja"),
        ("twenty thousand", "2万", "zh"),
        ("1.5 million", "1 500 000", "fr"),
        ("the 1930s", "les années 30", "fr"),
        ("30 yards", "27 Meter", "de"),
        ("in 2012", "ní ẹgbàá ó lé méjìlá", "yo"),
    ],
)
def test_a_number_may_be_written_in_another_way(source, target, language):
    assert not differ(source, target, language)


@pytest.mark.parametrize(
    ("source", "target", "language"),
    [
        ("12 euros", "47 Euro", "de"),
        ("12 euros", "21 Euro", "de"),
        ("10 mg", "100 mg", "de"),
        ("6 euros", "18 Euro", "de"),
        ("1 euro", "2 Euro", "de"),
        ("at 6 pm", "um 19:00", "de"),
        ("25 m2", "25 m³", "de"),
        ("5 dogs", "sieben Hunde", "de"),
        ("on October 1", "11月1日", "ja"),
        ("Room 214", "Zimmer", "de"),
        ("30 yards", "90 Meter", "de"),
        ("in 2012", "ní 2016", "yo"),
        ("9" * 5000, "8" * 5000, "de"),
    ],
    ids=lambda value: value[:20],
)
def test_another_number_is_a_mismatch(source, target, language):
    assert differ(source, target, language)


@given(st.lists(st.integers(0, 10**9), max_size=5), st.randoms())
def test_order_separators_and_the_digits_script_do_not_matter(numbers, chance):
    arabic = str.maketrans("0123456789,", "٠١٢٣٤٥٦٧٨٩.")
    shuffled = chance.sample(numbers, len(numbers))
    target = " x ".join(f"{each:,}".translate(arabic) for each in shuffled)
    assert not differ(" x ".join(map(str, numbers)), target, "ar")
