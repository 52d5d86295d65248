"""Where a line is cut into sentences, and where it is not."""

import re
from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from seqcore.text import sentence_splitting
from seqcore.text.sentence_splitting import SentenceSplitter

# A bar stands where the line is cut.
CASES = [
    ("en", "A man is sitting on a bench. |Two dogs are playing! |Is she? |Yes."),
    ("en", "a man is sitting. |two dogs are playing."),
    ("en", "a man is sitting . |two dogs are playing ."),
    ("en", "Dr. Smith met Mr. J. K. Rowling on Jan. 3. |It cost $3.50, e.g. in cash."),
    ("en", "So did I. |Then we ate. |It is John's. |The boys' dog ran."),
    ("en", "See https://example.com/a.B?x=1.Two!Three or www.X.Com now. |Mail a.B@c.De today."),
    ("en", "Call os.Path.Join with {a. B} or %s. |Then print %.2f."),
    ("en", "You have {n, plural, one {One cat. Yes.} other {No. Cats.}} here. |Bye."),
    ("en", "<b>Hi there.</b> |Press <a title='It is. Yes'>this</a>."),
    ("en", "1. Open the file. |2. Close it. :)"),
    ("en", 'He said "Stop. Now." and left. |"Why?" she asked.'),
    ("en", '"A man is sitting down. |Two dogs are playing," she said.'),
    ("en", "Tom likes me. |It is OK. |He said no. |I am ill. |See no. 5."),
    ("en", "I met Ms. Jones. |Take approx. 5 mg, as vol. 3 says."),
    ("de", "Er sieht mich. |Sie feiert ihren 50. Geburtstag inkl. Essen."),
    ("nb", "Vi møtes kl. 12 i dag. |Ja."),
    ("de", "Das ist z. B. ein Hund, d.h. ein Tier. |Er kam am 3. Oktober."),
    ("de", "Es war im 19. Jahrhundert. |Er ist 23. |Sie nicht."),
    ("de", "„Geh weg.“ |Er ging. |»Nein.« |Sie blieb."),
    *((tag, "Katze bzw. Hund. |Ja.") for tag in ("de-CH", "deu", "German")),
    ("fr", "M. Dupont est là. |Oui ! |« Bonjour. Ça va ? » |Il part."),
    ("pl", "W 1939 r. było tam 10 tys. osób. |Tak."),
    ("zh", "我来了。|你好吗？|他说：“走吧。”|价格是3.5元。"),
    ("zh", "你好?|我很好。"),
    ("ja", "猫です。|「はい。そう。」と言った。|本当？"),
    ("ko", "안녕하세요. |네. |저는 학생입니다."),
    ("hi", "यह घर है। |वह डॉ. राम है। |क्या?"),
    ("ar", "هذا بيت. |هل أنت بخير؟ |د. أحمد هنا."),
    ("km", "សួស្តី។ |អរគុណ។"),
    ("my", "ကောင်းတယ်။ |သူ၏ အိမ်၊ ကား။"),
    ("am", "ሰላም ነው። |ደህና ነኝ፡፡ |አንተስ?"),
    ("th", "พ.ศ. 2500 ดี"),
    *((tag, "One cat. |Two dogs.") for tag in ("src", "und", "x y", "")),
    ("en", "3 1 . 4 1 . 5 9"),
]


@pytest.mark.parametrize(("language", "marked"), CASES)
def test_a_line_is_cut_where_its_sentences_end(language, marked):
    sentences = [each.strip() for each in marked.split("|")]
    assert SentenceSplitter(language).split(marked.replace("|", "")) == sentences


def test_no_cut_falls_in_a_span_that_is_named():
    found = SentenceSplitter("en").split("We saw Go! Team today. It won.", uncut=[(7, 15)])
    assert found == ["We saw Go! Team today.", "It won."]


PIECES = [*"aZ1猫é😀.!?。។၏…\"'“”«»()「」{}<>, \t\n\u00a0\u200b", "Dr", "The cat", ". ", "\n\n"]


@given(
    st.sampled_from(["en", "de", "zh", "ar", "xx"]),
    st.lists(st.sampled_from(PIECES), max_size=60).map("".join) | st.text(),
)
@example("en", "")
@example("en", "Z\u00a0. É")
@example("ja", "I\u3000. 猫")
def test_no_text_is_lost_or_changed(language, line):
    rest = line
    for sentence in SentenceSplitter(language).split(line):
        skipped, found, rest = rest.partition(sentence) if sentence else ("", "", rest)
        assert (skipped.strip(), found) == ("", sentence)
    assert not rest.strip()


@given(
    language=st.sampled_from(["en", "de", "el", "hy", "my", "th", "ja", "am", "xx"]),
    line=st.from_regex(r"([^\W_]|[ ,'’-]|[AB\u0301]){0,30}[.!?。]?", fullmatch=True),
)
def test_the_shortcut_for_plain_lines_misses_no_cut(language, line):
    splitter = SentenceSplitter(language)
    found = splitter.split(line)
    with patch.object(sentence_splitting, "_ONE_SENTENCE", re.compile("(?!)")):
        assert splitter.split(line) == found
