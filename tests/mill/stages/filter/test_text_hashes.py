from hypothesis import given
from hypothesis import strategies as st

from seqcore.text.columns import Words, text_array
from seqmill.stages.filter.text_hashes import match_keys


def letters(text):
    return "".join(filter(str.isalpha, text.casefold()))


def test_the_keys_in_model_folders_stay_the_same():
    keys = match_keys([Words.split(text_array(["Öl, 5 kg!", "öl kg", "12:30", "§ 4"]))]).to_pydict()
    assert keys["source_letters"] == [12727121858025795221] * 2 + keys["source"][2:]


@given(st.lists(st.text("aAbß S1,", min_size=1).filter(letters), min_size=2, max_size=30))
def test_letter_keys_are_equal_just_where_the_letters_are(texts):
    keys = match_keys([Words.split(text_array(texts))])["source_letters"].to_pylist()
    bare = list(map(letters, texts))
    assert list(map(keys.index, keys)) == list(map(bare.index, bare))
