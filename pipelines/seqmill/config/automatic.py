"""The values that a job's automatic keys take, so that two jobs can be compared by their effect."""

from seqcore.base.errors import InputError
from seqcore.tokenizers.config import DEFAULT_SUBWORDS
from seqcore.training.config import USUAL_CODE_RATE
from seqmill.base.json_values import JsonDict
from seqmill.config.job_file import job_from_settings


def with_automatic_values(settings: JsonDict) -> JsonDict:
    """Return a job's flat settings, with a value for the keys that it left out or did not have."""
    try:
        job = job_from_settings(settings)
    except InputError:  # An earlier release ran a job that this one refuses.
        return settings
    train, model = job.resolved_train, job.model
    automatic = {
        "experiment": job.name,
        "directions": [list(each) for each in job.resolved_directions.all],
        "tokenizer.size": DEFAULT_SUBWORDS if job.tokenizer.learns_pieces else None,
        "model.ff": model.ff_width,
        "model.decoder_layers": model.decoder_depth,
        "model.embedding": model.embedding_width,
        "model.bidirectional": model.resolved().bidirectional,
        "train.learning_rate": train.learning_rate,
        "train.warmup": train.warmup,
        "train.next_sentence": train.next_sentence,
        "train.code_rate": USUAL_CODE_RATE * job.learns_codes,
        "decode.keep_codes": len(set(job.languages)) > 1,
        "evaluate.wrong_language": bool(job.resolved_evaluate.wrong_language),
        "gate.metric": job.gate_metric,
    }
    return automatic | job.flat()
