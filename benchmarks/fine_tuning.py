"""Target tokens per second of a job that fine-tunes an encoder-decoder, beside Seq2SeqTrainer.

The peer gets the job's rows, tokenized beforehand, its dropout and rank, as many rows in an update,
batches of rows of similar length, and the fused optimizer. Neither side validates.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import seqmill
from benchmarks.overhead import steady_rate
from benchmarks.processes import in_new_process
from seqcore.base.memory import keep_freed_memory
from seqmill.config.job import Job
from seqmill.store import open_store
from seqmill.workflows.input_models.resolve import resolve_input_models


def _ours(job: Job, store: str) -> None:
    seqmill.run(job, store=store, until="train")


def _peer(job: Job, rows: list[list[str]], warm_steps: int, folder: str) -> float:
    import peft
    import transformers

    keep_freed_memory()
    name, train, prompt = job.model.from_, job.resolved_train, str(job.model.prompt)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    config = transformers.AutoConfig.from_pretrained(name)
    config.update(dict.fromkeys(("dropout", "dropout_rate"), job.model.dropout))
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        name, config=config, use_kernels=False
    )
    if rank := job.model.lora:
        model = peft.get_peft_model(model, peft.LoraConfig(r=rank, target_modules="all-linear"))
    examples = [dict(tokenizer(prompt.format(source=x), text_target=y)) for x, y in rows]
    bare = tokenizer([source for source, _ in rows])["input_ids"]
    sizes = [max(len(ids), len(each["labels"])) for ids, each in zip(bare, examples, strict=True)]
    counted: list[tuple[float, int]] = []

    class Counting(transformers.Seq2SeqTrainer):
        def training_step(self, model: Any, inputs: Any, *others: Any) -> Any:
            counted.append((time.perf_counter(), int((inputs["labels"] >= 0).sum())))
            return super().training_step(model, inputs, *others)

    arguments = transformers.Seq2SeqTrainingArguments(
        folder,
        max_steps=train.steps + 1,
        per_device_train_batch_size=round(train.batch_tokens * len(sizes) / sum(sizes)),
        learning_rate=train.learning_rate,
        optim="adamw_torch_fused",
        train_sampling_strategy="group_by_length",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    Counting(model, arguments, data_collator=collator, train_dataset=examples).train()
    times, tokens = zip(*counted[warm_steps:], strict=True)
    return float(sum(tokens[:-1]) / (times[-1] - times[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=50, help="the peer sorts 50 batches at a time")
    options, warm_steps = parser.parse_intermixed_args(), 10
    steps = [f"train.{key}={options.steps + warm_steps}" for key in ("steps", "checkpoint_every")]
    job = seqmill.load_job(options.job, [*options.overrides, *steps])
    job = replace(job, data=replace(job.data, valid=(), holdout=0), gate=None)
    rates: dict[str, list[float]] = {"seqmill": [], "Seq2SeqTrainer": []}
    with tempfile.TemporaryDirectory() as folder:
        store = str(Path(folder, "store"))
        rows = [row["text"] for row in seqmill.show(job, "rows", store=store)]
        resolved, _ = resolve_input_models(job, open_store(store), keep=False)
        for _ in range(options.rounds):
            in_new_process(_ours, job, store)
            rates["seqmill"].append(steady_rate(open_store(store), warm_steps))
            rates["Seq2SeqTrainer"].append(
                in_new_process(_peer, resolved, rows, warm_steps, folder)
            )
    for name, each in rates.items():
        ratio = median(rates["seqmill"]) / median(each)
        print(f"{name:16}{median(each):8,.0f}  {min(each):,.0f} to {max(each):,.0f}  {ratio:.2f}x")


if __name__ == "__main__":
    main()
