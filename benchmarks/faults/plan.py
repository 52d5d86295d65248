"""Draws the faults: which process gets which signal, and when."""

import random
from dataclasses import dataclass

# The stages in order, each with the weight of the faults aimed at it. Most stages are short, so a
# moment drawn evenly from the whole job would nearly always fall into its imports.
STAGE_WEIGHTS = {
    "start": 2,  # Until the first unit of work is looked for.
    "ray": 1,  # Until the first unit is done.
    "data": 3,
    "database": 3,  # While MLflow's tables are made.
    "open run": 2,
    "start workers": 1,
    "train": 2,
    "evaluate": 2,  # Including the logging of its results.
    "register": 5,
    "finish": 2,  # From the version's creation on: the gate, and closing the run.
}
STAGE_ORDER = list(STAGE_WEIGHTS)
# The start of a Ray process's title while it runs a task, or trains.
PROCESS_TITLES = {"task": "ray::_in_task", "worker": "ray::RayTrainWorker"}
_VICTIMS = {
    "data": ["driver", "all", "task", "task", "task"],
    "start workers": ["driver", "all", "worker"],
    "train": ["driver", "all", "worker", "worker"],
    "evaluate": ["driver", "all", "task", "task"],
}


@dataclass(frozen=True)
class Fault:
    stage: str
    victim: str  # "all" is the driver's process group, which is what a terminal's Ctrl-C reaches.
    signal: str
    moment: float  # The share of the stage's usual duration that passes before the fault.


def draw_faults(seed: str, count: int) -> list[Fault]:
    generator, faults = random.Random(seed), []
    for stage in generator.choices(STAGE_ORDER, list(STAGE_WEIGHTS.values()), k=count):
        victim = generator.choice(_VICTIMS.get(stage, ["driver", "driver", "all"]))
        names = ["SIGKILL", "SIGKILL", "SIGTERM"]
        if victim not in PROCESS_TITLES:  # Ray starts its processes with SIGINT blocked.
            names.append("SIGINT")
        faults.append(Fault(stage, victim, generator.choice(names), round(generator.random(), 3)))
    faults.sort(key=lambda each: (STAGE_ORDER.index(each.stage), each.moment))
    return faults
