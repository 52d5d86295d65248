"""The oracle for published translators: Transformers, used as each model's own card says."""

from dataclasses import dataclass, field

import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

import oracle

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
