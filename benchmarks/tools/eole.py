"""Eole's own trainer and loader, with token batches, no validation and no attention dropout."""

from pathlib import Path
from typing import Any

from eole.bin.run.train import train as run_training
from eole.config.run import TrainConfig
from eole.trainer import Trainer

from benchmarks.trial import Trial, TrialResult, serve
from seqcore.tokenizers.special_tokens import SPECIAL_TOKENS


def _config(trial: Trial) -> Any:
    folder, shape = Path(trial.folder), trial.model
    tokens = range(len(SPECIAL_TOKENS), trial.vocabulary)
    (folder / "eole.vocab").write_text("".join(f"{token}\t1\n" for token in tokens))
    files = {"path_src": str(folder / "source.txt"), "path_tgt": str(folder / "target.txt")}
    return TrainConfig(
        data={"corpus": files},
        src_vocab=str(folder / "eole.vocab"),
        src_vocab_size=trial.vocabulary,
        share_vocab=True,
        report_every=10**9,
        seed=1,
        model={
            "architecture": "transformer",
            "layers": shape["layers"],
            "hidden_size": shape["dim"],
            "heads": shape["heads"],
            "transformer_ff": shape["ff"],
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "embeddings": {
                "word_vec_size": shape["dim"],
                "position_encoding_type": "SinusoidalConcat",
            },
        },
        training={
            "model_path": str(folder / "eole"),
            "train_steps": trial.warm_steps + trial.steps,
            "batch_type": "tokens",
            "batch_size": trial.batch,
            "normalization": "tokens",
            "bucket_size": 32768,
            "num_workers": 0 if trial.device == "cpu" else 4,
            "gpu_ranks": [] if trial.device == "cpu" else [0],
            "self_attn_backend": "pytorch",
            "compute_dtype": trial.precision,
            "use_amp": trial.options["use_amp"],
            "optim": "adamw",
            "adam_beta2": 0.98,
            "learning_rate": 1e-4,
            "max_grad_norm": 1.0,
            "param_init_method": "xavier_uniform",
            "label_smoothing": 0.1,
            "dropout": [shape["dropout"]],
            "attention_dropout": [0.0],
            "log_attention_entropy": False,
        },
    )


def train(trial: Trial) -> TrialResult:
    # Eole's own report is rounded and includes its start-up, so each step is timed here.
    marks, make_step = [], Trainer._train_step

    def marked_step(
        trainer: Any, batches: Any, scale: Any, totals: Any, *more: Any, **named: Any
    ) -> None:
        make_step(trainer, batches, scale, totals, *more, **named)
        marks.append((trial.clock(), totals.n_tokens))

    Trainer._train_step = marked_step
    run_training(_config(trial))
    (start, before), (end, after) = marks[trial.warm_steps - 1], marks[-1]
    return {"rate": (after - before) / (end - start)}


if __name__ == "__main__":
    serve(train=train)
