import pytest

from seqcore.text.languages import closeness


@pytest.mark.parametrize(
    ("wanted", "found", "expected"),
    [
        ("en", " EN ", 2),
        ("de", "ger", 2),
        ("pt-BR", "PT_br", 2),
        ("fr", "French", 2),
        ("question", "Question", 2),
        ("en", "EN-US", 1),
        ("en-GB", "eng_Latn", 1),
        ("zh-TW", "zh-Hant", 1),
        ("zh-CN", "zh-Hant", 0),
        ("pt-BR", "pt-PT", 0),
        ("en", "en_notes_1", 0),
        ("en", "de", 0),
        ("en", "", 0),
    ],
)
def test_closeness(wanted, found, expected):
    assert closeness(wanted, found) == expected
