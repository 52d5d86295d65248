"""A BERT in Hugging Face's layout, written by Transformers with random weights."""

import torch

WORDS = [
    "the",
    "cat",
    "sat",
    "dog",
    "##s",
    "un",
    "##believ",
    "##able",
    "cafe",
    ",",
    ".",
    "!",
    "[",
    "]",
    "sep",
    "中",
    "文",
]


def write_bert(folder, with_heads=True, **settings):
    from transformers import BertConfig, BertForPreTraining, BertModel

    tokens = ["[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes = {"vocab_size": len(tokens), "intermediate_size": 48, "max_position_embeddings": 40}
    torch.manual_seed(0)
    model = (BertForPreTraining if with_heads else BertModel)(
        BertConfig(**shape | sizes | settings)
    )
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(tokens), encoding="utf-8")
    return folder
