from itertools import islice

import pytest
import torch

import families
from seqcore.tokenizers.special_tokens import PAD
from seqcore.training.batching import Position


@pytest.mark.parametrize("kind", ["window", "rnn", "gru", "lstm", "transformer"])
@pytest.mark.parametrize("sampling", ["consecutive", "random"])
def test_only_consecutive_segments_keep_their_state(kind, sampling):
    model = families.build("lm", kind, is_running_text=True)
    objective = families.trainer(
        model, sampling=sampling, batch_tokens=6, sequence_length=3
    ).objective
    batches = [update.batches[0] for update in islice(objective.updates(Position()), 3)]
    total = sum(objective.losses(batch)["nll"].item() for batch in batches)
    assert not objective._memory.requires_grad

    def nll(parts):
        inputs = torch.cat([each.inputs for each in parts], dim=1)
        targets = torch.cat(
            [each.targets.ids.view(each.inputs.shape) for each in parts], dim=1
        ).flatten()
        hidden, _ = model.model(
            inputs, model.model.encoder.fresh_memory(len(inputs)), inputs[:, 0] * 0
        )
        log_probs = model.model.log_probs(hidden.flatten(0, 1))
        return torch.nn.functional.nll_loss(log_probs, targets, ignore_index=PAD, reduction="sum")

    expected = nll(batches) if sampling == "consecutive" else sum(nll([each]) for each in batches)
    assert total == pytest.approx(expected.item(), rel=1e-5)
