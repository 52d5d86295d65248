"""Writes a small COMET checkpoint with random weights. Run it with COMET's own Python."""

import sys
from pathlib import Path


def main(folder: Path, text: Path) -> None:
    import pytorch_lightning
    import torch
    import yaml
    from comet.models import RegressionMetric
    from tokenizers import SentencePieceUnigramTokenizer
    from transformers import XLMRobertaConfig, XLMRobertaTokenizerFast

    (encoder := folder / "encoder").mkdir(parents=True)
    pieces, special = SentencePieceUnigramTokenizer(), ["<s>", "<pad>", "</s>", "<unk>"]
    pieces.train([str(text)], vocab_size=500, special_tokens=special, unk_token="<unk>")
    pieces.save(file := str(encoder / "tokenizer.json"))
    tokenizer = XLMRobertaTokenizerFast(tokenizer_file=file)
    tokenizer.save_pretrained(encoder)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    XLMRobertaConfig(len(tokenizer), intermediate_size=64, **shape).save_pretrained(encoder)
    torch.manual_seed(1)
    model = RegressionMetric(
        pretrained_model=str(encoder), hidden_sizes=[16], load_pretrained_weights=False
    )
    (folder / "hparams.yaml").write_text(yaml.dump(dict(model.hparams)))
    (folder / "checkpoints").mkdir()
    checkpoint = {
        "state_dict": model.state_dict(),
        "hyper_parameters": dict(model.hparams),
        "pytorch-lightning_version": pytorch_lightning.__version__,
    }
    torch.save(checkpoint, folder / "checkpoints/model.ckpt")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
