"""The tasks that a model can be trained for. A new task is a file here and a line in `TASKS`."""

from collections.abc import Callable
from typing import Any

from seqcore.tasks import classify, embed, lm, mlm, tag, translate
from seqcore.tasks.spec import TaskSpec

TASKS: dict[str, TaskSpec[Any]] = {
    "translate": translate.TranslateTask(),
    "lm": lm.LmTask(),
    "mlm": mlm.MlmTask(),
    "classify": classify.ClassifyTask(),
    "tag": tag.TagTask(),
    "embed": embed.EmbedTask(),
}


def tasks_where(test: Callable[[TaskSpec[Any]], bool]) -> list[str]:
    return [name for name, task in TASKS.items() if test(task)]
