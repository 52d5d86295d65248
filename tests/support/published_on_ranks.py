"""What each rank runs to fine-tune published models. A new process must be able to import it."""

import families
import fine_tuning
from on_ranks import STRATEGIES, saving_in, series
from published import pairs
from seqcore.training.loop import TrainerCallbacks

# The new character gives LoRA rows of the embeddings to train as well.
ROWS = [list(side) for side in zip(*pairs(24), ["A ж.", "Un ж."], strict=True)]
CASES = [("m2m", 4), ("t5", None), ("llama", 4)]


def run(parents, folder, case, group, resume_from=None, dropout=0.0, **settings):
    kind, lora = case
    (scratch := folder / f"rank-{group.rank}").mkdir(parents=True)
    model = fine_tuning.start(parents[kind], scratch, "translate", ROWS, lora=lora, dropout=dropout)

    def validate(network):
        model.model, own = network, model.model
        [sums] = model.likelihoods(ROWS[0][:1], ROWS[1][:1])
        model.model = own
        return {"bleu": sums["log_prob"]}

    hooks = TrainerCallbacks(validate, **saving_in(folder / "saved"))
    how = {"steps": 4, "checkpoint_every": 2, "log_every": 1, "learning_rate": 0.003}
    trainer = families.trainer(model, ROWS, hooks, group, device_tokens=40, **how | settings)
    if resume_from:
        trainer.restore(saving_in(resume_from / "saved")["load"](2))
    return trainer.run(), series(trainer), trainer.progress.best_metrics


def everything(parents, folder, group):
    found = {}
    for case in CASES:
        for strategy in STRATEGIES:
            top, how = folder / f"{case[0]}-{strategy}", {"strategy": strategy}
            found[case, strategy] = {
                "plain": run(parents, top / "plain", case, group, **how),
                "unbroken": run(parents, top / "a", case, group, None, 0.2, **how),
                "resumed": run(parents, top / "b", case, group, top / "a", 0.2, **how),
            }
    return found
