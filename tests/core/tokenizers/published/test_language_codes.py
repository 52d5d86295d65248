from types import SimpleNamespace

import pytest
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M
from transformers.models.mbart50.tokenization_mbart50 import FAIRSEQ_LANGUAGE_CODES as MBART
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB

from seqcore.tokenizers.published.language_codes import LanguageCodes

FRAMED = SimpleNamespace(src_lang=None)
CODES = [
    LanguageCodes.of(FRAMED, NLLB),
    LanguageCodes.of(FRAMED, [f"__{each}__" for each in M2M["m2m100"]]),
    LanguageCodes.of(FRAMED, MBART),
]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("de", "deu_Latn __de__ de_DE"),
        ("DE-at", "deu_Latn __de__ de_DE"),
        ("German", "deu_Latn __de__ de_DE"),
        ("deu_Latn", "deu_Latn __de__ de_DE"),
        ("pt-BR", "por_Latn __pt__ pt_XX"),
        ("zh", "zho_Hans __zh__ zh_CN"),
        ("zh-TW", "zho_Hant __zh__ None"),
        ("ar", "arb_Arab __ar__ ar_AR"),
        ("fa", "pes_Arab __fa__ fa_IR"),
        ("ko", "kor_Hang __ko__ ko_KR"),
        ("sw", "swh_Latn __sw__ sw_KE"),
        ("lv", "lvs_Latn __lv__ lv_LV"),
        ("nb", "nob_Latn __no__ None"),
        ("no", "nob_Latn __no__ None"),
        ("fil", "tgl_Latn __tl__ tl_XX"),
        ("he", "heb_Hebr __he__ he_IL"),
        ("ps", "pbt_Arab __ps__ ps_AF"),
        ("qu", "quy_Latn None None"),
        ("sr-Latn", "None __sr__ None"),
        ("gsw", "None None None"),
    ],
)
def test_a_language_finds_its_code_however_it_is_written(language, expected):
    assert " ".join(str(codes.find(language)) for codes in CODES) == expected


def test_marians_code_for_brazilian_portuguese():
    codes = LanguageCodes.of(SimpleNamespace(), [">>pob<<", ">>por<<"])
    assert list(map(codes.find, ("pt-BR", "pt", "pt-PT"))) == [">>pob<<", ">>por<<", ">>por<<"]


def test_every_code_finds_itself_by_its_language():
    for codes in CODES:
        assert [codes.find(tag) for tag in codes.tags.values()] == list(codes.tags)
