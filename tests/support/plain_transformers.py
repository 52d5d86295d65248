"""The oracle for published models: Transformers, used as each model's own card says."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from transformers import (
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)

import oracle
from seqcore import load_model
from seqcore.text.columns import Words, text_array

GREEDY = {"beam": 1, "max_tokens": 12, "split_sentences": False}
ENCODER_ROWS = [
    "The cats sat, unbelievable!",
    ("Café 中文 zebra.", "The dogs sat."),
    "東京都に住んでいる。",
]
PROMPT = "Translate this from English to {0}:\nEnglish: {{}}\n{0}:"


@dataclass
class EncoderDecoder:
    folder: object
    prefix: str = ""
    languages: dict = field(default_factory=dict)
    starts_with_code: bool = False

    def __post_init__(self):
        self.tokenizer = AutoTokenizer.from_pretrained(self.folder, **self.languages)
        self.model = AutoModelForSeq2SeqLM.from_pretrained(self.folder, use_kernels=False).eval()

    def ids(self, source, target):
        both = self.tokenizer(self.prefix + source, text_target=target)
        return both["input_ids"], both["labels"]

    @torch.no_grad()
    def log_prob(self, source, target):
        inputs, labels = (torch.tensor([each]) for each in self.ids(source, target))
        return -self.model(input_ids=inputs, labels=labels).loss.item() * labels.numel()

    def greedy(self, source, tokens):
        inputs, labels = self.ids(source, "")
        options = {"max_new_tokens": tokens, "min_new_tokens": 1}
        if self.starts_with_code:
            options["decoder_start_token_id"] = labels[-1]
        elif self.languages:
            options = {k: v + 1 for k, v in options.items()} | {"forced_bos_token_id": labels[0]}
        [output] = self.model.generate(torch.tensor([inputs]), num_beams=1, **options)
        return _line(self.tokenizer, output)


@dataclass
class Prompted:
    folder: object
    language: str = "French"

    def __post_init__(self):
        self.tokenizer = AutoTokenizer.from_pretrained(self.folder)
        options = {"use_kernels": False, "dtype": torch.float32}
        self.model = AutoModelForCausalLM.from_pretrained(self.folder, **options).eval()

    def ids(self, source, target):
        tokenizer, prompt = self.tokenizer, PROMPT.format(self.language).format(source)
        if not tokenizer.chat_template:
            asked, whole = tokenizer([prompt, f"{prompt} {target}"])["input_ids"]
            return asked, [*whole[len(asked) :], tokenizer.eos_token_id]
        turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": target}]
        asked = tokenizer.apply_chat_template(turns[:1], add_generation_prompt=True)["input_ids"]
        reply = tokenizer.apply_chat_template(turns)["input_ids"][len(asked) :]
        return asked, reply[: reply.index(tokenizer.eos_token_id) + 1]

    @torch.no_grad()
    def log_prob(self, source, target):
        asked, reply = self.ids(source, target)
        ids, labels = torch.tensor([asked + reply]), torch.tensor([[-100] * len(asked) + reply])
        return -self.model(ids, labels=labels).loss.item() * len(reply)

    def greedy(self, source, tokens):
        asked = torch.tensor([self.ids(source, "a")[0]])
        breaks = [i for x, i in self.tokenizer.get_vocab().items() if "Ċ" in x]
        [output] = self.model.generate(
            asked,
            attention_mask=torch.ones_like(asked),
            do_sample=False,
            max_new_tokens=tokens,
            begin_suppress_tokens=[*breaks, self.tokenizer.eos_token_id],
        )
        return _line(self.tokenizer, output[asked.shape[1] :])


def _line(tokenizer, ids):
    return oracle.clean(tokenizer.decode(ids, skip_special_tokens=True).partition("\n")[0])


def _coded(source, target, **how):
    return lambda x: EncoderDecoder(x, languages={"src_lang": source, "tgt_lang": target}, **how)


ENGLISH_TO_FRENCH = {
    "marian": EncoderDecoder,
    "marian-many": lambda folder: EncoderDecoder(folder, ">>fra<< "),
    "t5": lambda folder: EncoderDecoder(folder, "translate English to French: "),
    "m2m": _coded("en", "fr"),
    "nllb": _coded("eng_Latn", "fra_Latn"),
    "mbart": _coded("en_XX", "fr_XX", starts_with_code=True),
    "mbart50": _coded("en_XX", "fr_XX"),
    **dict.fromkeys(("gpt2", "llama", "gemma2"), Prompted),
}


def assert_translator_agrees(model, theirs, sources, targets):
    source, target = model.processor.tokenizers
    ours = (
        frame.around(side.encode(Words.split(text_array(texts)))).to_lists()
        for side, frame, texts in (
            (source, source.special.source, sources),
            (target, target.special.target, targets),
        )
    )
    assert list(zip(*ours, strict=True)) == list(map(theirs.ids, sources, targets))
    found = [each["log_prob"] for each in model.likelihoods(sources, targets)]
    assert found == pytest.approx(list(map(theirs.log_prob, sources, targets)), rel=1e-4, abs=1e-3)
    assert model.translate(sources, **GREEDY) == [theirs.greedy(each, 12) for each in sources]


def assert_language_model_agrees(ours, folder, lines, prefix):
    model, tokenizer = plain(AutoModelForCausalLM, folder)
    start, end = tokenizer.bos_token_id, tokenizer.eos_token_id
    rows = [torch.tensor([[start, *tokenizer(line)["input_ids"], end]]) for line in lines]
    expected = [-model(row, labels=row).loss.item() * (row.numel() - 1) for row in rows]
    assert ours.score(lines).log_probs.tolist() == pytest.approx(expected, rel=1e-4)
    assert ours.tokenize(lines[:1]) == [tokenizer.tokenize(lines[0])]

    ids = torch.tensor([[start, *tokenizer(prefix)["input_ids"]]])
    chance, token = model(ids).logits[0, -1].softmax(0).max(0)
    [[best]] = ours.predict([prefix], top=1)
    assert best.token == tokenizer.convert_ids_to_tokens(token.item())
    assert best.probability == pytest.approx(chance.item(), rel=1e-3)
    [output] = model.generate(ids, attention_mask=ids * 0 + 1, max_new_tokens=8, do_sample=False)
    text = tokenizer.decode(output, skip_special_tokens=True).partition("\n")[0]
    assert ours.generate(prefix, max_tokens=8) == oracle.clean(text)


def plain(kind, folder):
    model = (
        kind.from_pretrained(folder, use_kernels=False, dtype=torch.float32)
        .eval()
        .requires_grad_(False)
    )
    return model, AutoTokenizer.from_pretrained(folder)


def assert_encoder_agrees(folder):
    ours, (encoder, tokenizer) = load_model(folder), plain(AutoModel, folder)
    for row, found in zip(ENCODER_ROWS, ours.features(ENCODER_ROWS), strict=True):
        inputs = tokenizer(*[row] if isinstance(row, str) else row, return_tensors="pt")
        assert found.tokens == tokenizer.convert_ids_to_tokens(inputs["input_ids"][0].tolist())
        np.testing.assert_allclose(found.vectors, encoder(**inputs)[0][0], atol=1e-4, rtol=1e-4)
    [[best]] = ours.fill(["The <mask> sat."], top=1)[0].blanks
    before, after = tokenizer(["The", "sat."], add_special_tokens=False)["input_ids"]
    ids = [tokenizer.cls_token_id, *before, tokenizer.mask_token_id, *after, tokenizer.sep_token_id]
    logits = plain(AutoModelForMaskedLM, folder)[0](torch.tensor([ids])).logits[0, len(before) + 1]
    expected = logits.softmax(0)[tokenizer.convert_tokens_to_ids(best.token)]
    assert best.probability == pytest.approx(expected.item(), rel=1e-3)
    return ours
