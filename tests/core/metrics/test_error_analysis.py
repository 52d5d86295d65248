import pytest
import sacrebleu

from seqcore.metrics.error_analysis import by_length, faulty_lines
from seqcore.metrics.sacrebleu_metrics import BLEU
from seqcore.metrics.translation import EvaluateConfig, Scorer, Translations


@pytest.mark.parametrize(
    ("source", "reference", "output", "faults"),
    [
        ("A cat.", "Un chat.", " ", ["empty"]),
        ("", "", "", []),
        ("A cat.", "Un chat.", "a cat", ["copied"]),
        ("Paris", "Paris", "Paris", []),
        ("A cat.", "Un chat.", "Un chat un chat un chat un chat", ["repeating"]),
        ("No no no!", "non non non !", "non non non !", []),
        ("It is 12 km.", "À 12 km.", "À 21 km d'ici.", ["lost_numbers", "invented_numbers"]),
        ("An error.", "Une erreur.", "Une erreur 500.", ["invented_numbers"]),
        ("At 6 pm.", "À 18 h.", "Vers 18 h.", []),
        ("Mail", "Courriel", "Mail-Mail-Mail-Mail", ["repeating"]),
        ("Open %s.", "Ouvrir %s.", "Ouvrir.", ["broken_codes"]),
        ("Open %1.", "Ouvrir %1.", "Ouvrir %2.", ["broken_codes"]),
        ("%s has %d", "%s a %d", "%d pour %s", ["broken_codes"]),
        ("%s has %d", "%s a %d", "%2$d pour %1$s", []),
        ("Hello {name}", "Salut {name}", "Salut {Name}", ["broken_codes"]),
        ("<b>Save</b>", "<b>Garder</b>", "<b>Garder", ["broken_codes"]),
        ("Save", "Garder", "Garder %s <unk>", ["broken_codes"]),
        ("<b>Save</b>", "Garder", "Garder <unk>", []),
        ("I have 2.", "J'en ai deux.", "J'en ai deux.", []),
        ("For 1,000.50", "Pour 1 000,50", "Pour 1\u202f000,50", []),
        ("Page 12", "صفحة 12", "صفحة ١٢", []),
    ],
)
def test_a_fault_is_only_what_the_reference_does_not_do(source, reference, output, faults):
    found = faulty_lines(["oui", output], [["oui", reference]], ["yes", source])
    assert {name: lines for name, lines in found.items() if lines} == {name: [2] for name in faults}


def test_without_a_source_codes_are_compared_with_the_references():
    references = [["a %s", "b {x}"], ["a %s", "b"]]
    assert faulty_lines(["a", "b"], references, None)["broken_codes"] == [1]


def test_each_length_is_scored_as_a_set_of_its_own():
    references = [" ".join(map(str, range(n))) for n in (9, 10, 19, 50, 4)]
    outputs = [each.replace("3", "x") for each in references]
    texts = Translations(outputs, [references], Scorer("en"), EvaluateConfig())
    found = by_length(references, BLEU.row_sums(texts))
    sizes = [(each["min_words"], each["max_words"], each["lines"]) for each in found]
    assert sizes == [(0, 9, 2), (10, 19, 2), (50, None, 1)]
    expected = sacrebleu.corpus_bleu(outputs[1:3], [references[1:3]]).score
    assert found[1]["bleu"] == pytest.approx(expected)
