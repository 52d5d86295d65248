import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqcore.base.errors import InputError
from workspace import Workspace

ROWS = [("Do n't go", "AUX PART VERB"), ("# 1/2", "SYM NUM")]
PAIRS = [list(zip(words.split(), tags.split(), strict=True)) for words, tags in ROWS]


def conllu(number, word, tag):
    return f"{number}\t{word}\t_\t{tag}\tx{tag}\t_\t0\tdep\t_\t_\n"


def by_word(line):
    return "\n".join("".join(line(*pair) for pair in row) for row in PAIRS)


CONLLU = (
    "# text = Don't go\n"
    + conllu("1-2", "Don't", "_")
    + "".join(conllu(number, *pair) for number, pair in enumerate(PAIRS[0], start=1))
    + conllu("3.1", "there", "ADV")
    + "\n"
    + "".join(conllu(number, *pair) for number, pair in enumerate(PAIRS[1], start=1))
)
LISTS = [{"tokens": words.split(), "tags": tags.split()} for words, tags in ROWS]


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), sink := io.BytesIO())
    return sink.getvalue()


FILES = {
    "a.conllu": CONLLU,
    "windows.CONLLU.gz": gzip.compress(("\ufeff" + CONLLU + "\n\n").replace("\n", "\r\n").encode()),
    "a.tsv": "Word\tTag\n" + by_word("{}\t{}\n".format),
    "a.conll": "-DOCSTART- -X- O\n\n" + by_word("{}  chunk {}\n".format),
    "a.txt": "\nDo/AUX n't/PART go/VERB\n\n#/SYM 1/2/NUM",
    "stanford.txt": "Do_AUX n't_PART go_VERB\n#_SYM 1/2_NUM\n",
    "conllu.conll": CONLLU,
    "numbered.tsv": by_word("1\t{}\t{}\n".format),
    "comments.txt": "# sent_id\n" + by_word("{} {}\n".format),
    "titled.tsv": "My corpus\nby\tme\nPOS\tToken\tNote\n" + by_word("{1}\t{0}\t\n".format),
    "quoted.tsv": '"word"\t"tag"\n' + by_word('"{}"\t"{}"\n'.format),
    "excel.txt": "word;tag\n" + by_word("{};{}\n".format).replace("\n\n", "\n;\n"),
    "lists.jsonl": "".join(f"{json.dumps(each)}\n" for each in LISTS),
    "lists.parquet": parquet(LISTS),
    "a.csv": "text,tags\n" + "".join(f"{words},{tags}\n" for words, tags in ROWS),
}


def read(tmp_path, name, content, **options):
    space = Workspace(tmp_path)
    space.write(name, content)
    return space.job({"path": name, **options}, task="tag", languages=["en"], tokenizer={}).read()


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_rows(tmp_path, name):
    assert [row[2:] for row in read(tmp_path, name, FILES[name])] == ROWS


def test_a_sentence_is_at_its_first_words_line_and_columns_choose_its_tags(tmp_path):
    rows = read(tmp_path, "a.conllu", CONLLU, columns=["form", "XPOS"])
    assert [(row[0], row[3]) for row in rows] == [(3, "xAUX xPART xVERB"), (8, "xSYM xNUM")]


def test_columns_choose_among_a_headers_tags(tmp_path):
    rows = read(tmp_path, "a.tsv", 'word\tpos\tner\n"\tX\tO\n', columns=[1, "NER"])
    assert rows == [(2, "kept", '"', "O")]


def test_a_word_with_a_space_stays_one_word(tmp_path):
    assert read(tmp_path, "a.conllu", conllu(1, "10 000", "NUM"))[0][2:] == ("10_000", "NUM")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conllu", CONLLU.replace("\txVERB", ""), "a.conllu:5: .*10 columns"),
        ("a.tsv", "a\tX\nb\nc\tX\n", "a.tsv:2: found 1 column"),
        ("a.txt", "a/X b/X c/X\nd/X e\n", "a.txt:2: 'e' has no tag"),
        ("a.tsv", "a b\tX Y\nc d\tX Y\n", 'a.tsv:1: .*format = "tsv"'),
        ("a.tsv", "a\tX\n" * 300, "a.tsv:1: .*no blank one"),
        ("a.tsv", "word\tpos\tner\na\tX\tO\n", "a.tsv:1: .*`columns`"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)
