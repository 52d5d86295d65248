import os
import subprocess
import sys
from pathlib import Path

ABSENT = "ray mlflow pyarrow pydantic sentencepiece sacrebleu sacremoses xxhash rich seqmill"


def test_the_training_benchmark_needs_only_what_a_bare_gpu_machine_has(tmp_path):
    for name in ABSENT.split():
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError({name!r})")
    arguments = "--vocabulary 64 --batch-tokens 128 --warm-steps 1 --steps 1 --rounds 1"
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.train", *arguments.split()],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "TFLOP/s of model work" in done.stdout
