"""Small models of published architectures with random weights, as Transformers saves them."""

import io
import json
from functools import cache

import sentencepiece
import torch
import transformers
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import oracle
from seqmill.workflows.demo import generate_corpus

WORDS = "the cat sat dog ##s un ##believ ##able cafe , . ! [ ] sep 中 文".split()  # noqa: SIM905
CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_PROMPTS = 'translate English to French German: Translate this from (1) "?" user assistant'
_BART = {
    **dict.fromkeys(("encoder_layers", "decoder_layers"), 2),
    **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads"), 2),
    **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim"), 48),
    **{"d_model": 32, "max_position_embeddings": 128, "scale_embedding": True},
}
_LAYERS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_LAYERS |= {"intermediate_size": 48, "max_position_embeddings": 160}


def pairs(count):
    rows = (line.split("\t") for line in generate_corpus(count).splitlines() if "\t" in line)
    return [list(map(oracle.clean, row)) for row in rows]


def _text(*sides):
    return [_PROMPTS, *(pair[side] for pair in pairs(300) for side in sides or (0, 1))]


@cache
def _sentencepiece(kind, *sides):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_text(*sides)),
        model_writer=model,
        model_type=kind,
        vocab_size=150,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
    )
    return model.getvalue()


def _scored(kind="unigram", *sides):
    return [(x.piece, x.score) for x in ModelProto.FromString(_sentencepiece(kind, *sides)).pieces][
        3:
    ]


def _bpe(splitter, special, alphabet=()):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    options = {
        "special_tokens": special,
        "initial_alphabet": list(alphabet),
        "show_progress": False,
    }
    tokenizer.train_from_iterator(
        _text(), trainers.BpeTrainer(vocab_size=len(alphabet) + 150, **options)
    )
    model = json.loads(tokenizer.to_str())["model"]
    return {"vocab": model["vocab"], "merges": list(map(tuple, model["merges"]))}


def _table(folder, tokens):
    (folder / "vocab.json").write_text(
        json.dumps({x: i for i, x in enumerate(dict.fromkeys(tokens))})
    )
    return str(folder / "vocab.json")


def _write(folder, name, content):
    (folder / name).write_bytes(content)
    return str(folder / name)


_FAIRSEQ = ["<s>", "<pad>", "</s>", "<unk>"]
_FAIRSEQ_IDS = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}


def _marian(folder, codes=(), target="fr"):
    pieces = [piece for side in (0, 1) for piece, _ in _scored("unigram", side)]
    tokenizer = transformers.MarianTokenizer(
        _write(folder, "source.spm", _sentencepiece("unigram", 0)),
        _write(folder, "target.spm", _sentencepiece("unigram", 1)),
        _table(folder, ["</s>", "<unk>", *codes, *pieces, "<pad>"]),
        source_lang="en",
        target_lang=target,
    )
    pad = len(tokenizer) - 1
    ids = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0}
    config = transformers.MarianConfig(vocab_size=pad + 1, forced_eos_token_id=None, **_BART, **ids)
    model = transformers.MarianMTModel(config)
    model.generation_config.bad_words_ids = [[pad]]
    return model, tokenizer


def _t5(_):
    special = [(each, 0.0) for each in ("<pad>", "</s>", "<unk>")]
    sentinels = [(f"<extra_id_{index}>", 0.0) for index in (1, 0)]
    tokenizer = transformers.T5Tokenizer([*special, *_scored(), *sentinels], extra_ids=2)
    tokenizer.model_max_length = 128
    tasks = {"translation_en_to_fr": {"prefix": "translate English to French: "}}
    shape = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 2}
    config = transformers.T5Config(
        vocab_size=len(tokenizer) + 5, decoder_start_token_id=0, task_specific_params=tasks, **shape
    )
    return transformers.T5ForConditionalGeneration(config), tokenizer


def _m2m_network(size):
    config = transformers.M2M100Config(vocab_size=size, decoder_start_token_id=2, **_BART)
    return transformers.M2M100ForConditionalGeneration(config)


def _m2m(folder):
    table = _table(folder, [*_FAIRSEQ, *(piece for piece, _ in _scored("bpe"))])
    pieces = _write(folder, "sentencepiece.bpe.model", _sentencepiece("bpe"))
    tokenizer = transformers.M2M100Tokenizer(table, pieces)
    tokenizer.add_special_tokens({"extra_special_tokens": list(tokenizer.lang_token_to_id)})
    return _m2m_network(tokenizer.vocab_size + 108), tokenizer


def _nllb(_):
    tokenizer = transformers.NllbTokenizer(**_bpe(pre_tokenizers.Metaspace(), _FAIRSEQ))
    return _m2m_network(len(tokenizer) + 2), tokenizer


def _mbart(kind, **ids):
    from transformers.models.mbart50.tokenization_mbart50 import FAIRSEQ_LANGUAGE_CODES

    codes = FAIRSEQ_LANGUAGE_CODES[: 25 if kind is transformers.MBartTokenizer else None]
    first, last = ([(x, 0.0) for x in each] for each in (_FAIRSEQ, [*codes, "<mask>"]))
    tokenizer = kind([*first, *_scored(), *last])
    config = transformers.MBartConfig(
        vocab_size=len(tokenizer), forced_eos_token_id=None, **_BART, **ids
    )
    return transformers.MBartForConditionalGeneration(config), tokenizer


def _bytes(*special):
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return _bpe(splitter, list(special), sorted(pre_tokenizers.ByteLevel.alphabet()))


def _gpt2(_):
    pieces = _bytes()
    pieces["vocab"]["<|endoftext|>"] = end = len(pieces["vocab"])
    shape = {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 160}
    config = transformers.GPT2Config(
        vocab_size=end + 1, bos_token_id=end, eos_token_id=end, **shape
    )
    return transformers.GPT2LMHeadModel(config), transformers.GPT2Tokenizer(**pieces)


def _chat(config_class, model_class, **settings):
    tokenizer = transformers.GPT2Tokenizer(
        **_bytes("<|endoftext|>", "<|im_start|>", "<|im_end|>"),
        bos_token="<|im_start|>",
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
    )
    tokenizer.chat_template = CHAT
    ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2, "num_key_value_heads": 1}
    return model_class(
        config_class(vocab_size=len(tokenizer), **_LAYERS, **ids, **settings)
    ), tokenizer


def _xlm_roberta(_):
    tokens = [*((x, 0.0) for x in _FAIRSEQ), *_scored(), ("<mask>", 0.0)]
    config = transformers.XLMRobertaConfig(vocab_size=len(tokens), type_vocab_size=1, **_LAYERS)
    return transformers.XLMRobertaForMaskedLM(config), transformers.XLMRobertaTokenizer(tokens)


def _word_pieces(folder, words):
    tokens = ["[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    return _write(folder, "vocab.txt", "\n".join(tokens).encode()), len(tokens)


def _bert(folder):
    letters = sorted(set("".join(_text()).lower()) - set(" àéèêç"))
    words = dict.fromkeys([*WORDS, *letters, *(f"##{each}" for each in letters)])
    path, size = _word_pieces(folder, words)
    config = transformers.BertConfig(vocab_size=size, **_LAYERS)
    return transformers.BertForPreTraining(config), transformers.BertTokenizer(path)


def _japanese_bert(folder):
    path, size = _word_pieces(
        folder, ["東京", "都", "に", "住ん", "で", "いる", "。", "猫", "##都"]
    )
    options = {"word_tokenizer_type": "mecab", "mecab_kwargs": {"mecab_dic": "ipadic"}}
    tokenizer = transformers.BertJapaneseTokenizer(path, **options)
    return transformers.BertForMaskedLM(
        transformers.BertConfig(vocab_size=size, **_LAYERS)
    ), tokenizer


_BUILDERS = {
    "marian": _marian,
    "marian-many": lambda folder: _marian(folder, (">>fra<<", ">>spa<<"), "roa"),
    "t5": _t5,
    "m2m": _m2m,
    "nllb": _nllb,
    "mbart": lambda _: _mbart(transformers.MBartTokenizer),
    "mbart50": lambda _: _mbart(transformers.MBart50Tokenizer, decoder_start_token_id=2),
    "gpt2": _gpt2,
    "llama": lambda _: _chat(transformers.LlamaConfig, transformers.LlamaForCausalLM),
    # It caps its logits after the output layer, and scales its embeddings.
    "gemma2": lambda _: _chat(
        transformers.Gemma2Config,
        transformers.Gemma2ForCausalLM,
        head_dim=16,
        final_logit_softcapping=2.0,
    ),
    "xlm-roberta": _xlm_roberta,
    "bert": _bert,
    "bert-japanese": _japanese_bert,
}
ENCODER_DECODERS = list(_BUILDERS)[:7]
CAUSAL = ["gpt2", "llama", "gemma2"]


def _shake(model):
    """Transformers starts with weights so small that the input would hardly change the output."""
    for name, parameter in model.named_parameters():
        if "embed_positions" not in name or model.config.model_type != "marian":
            parameter.data += 0.2 * torch.randn_like(parameter)


def write_published(kind, folder, **saving):
    folder.mkdir(parents=True)
    torch.manual_seed(0)
    model, tokenizer = _BUILDERS[kind](folder)
    _shake(model)
    model.save_pretrained(folder, **saving)
    tokenizer.save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\nRandom weights.\n")
    return folder


def write_bert(folder, with_heads=True, **settings):
    """Write a BERT whose tokenizer is a bare vocab.txt, as the oldest ones have."""
    folder.mkdir(parents=True)
    _, size = _word_pieces(folder, WORDS)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=size, **_LAYERS | {"max_position_embeddings": 40} | settings
    )
    _shake(
        model := (transformers.BertForPreTraining if with_heads else transformers.BertModel)(config)
    )
    model.save_pretrained(folder)
    return folder
