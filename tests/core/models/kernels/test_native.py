import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

KERNEL_TESTS = Path(__file__).parent


def test_without_a_compiler_the_plain_formulas_serve(tmp_path):
    script = """
import torch
from seqcore.models.kernels import native, norm
ones = torch.ones(2, 16)
print(native.library(), norm.add_norm(ones, ones, ones[0], ones[0], 0.0, False)[0].sum().item())
"""
    environment = os.environ | {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "None 64.0\n"


@pytest.mark.slow
@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="needs an x86 processor")
@pytest.mark.parametrize("processor", ["haswell", "x86-64"])
def test_the_kernels_hold_with_narrower_vectors(tmp_path, processor):
    script = f"""
import sys, pytest
from seqcore.base import native_library
native_library._COMPILE.append("-march={processor}")
sys.exit(pytest.main(sys.argv[1:]))
"""
    names = "attention", "negative_sampling", "norm", "ranking"
    tests = [KERNEL_TESTS / f"test_{name}.py" for name in names]
    command = [sys.executable, "-c", script, "-q", "-k", "not plain", *tests]
    command.append(KERNEL_TESTS.parents[1] / "training/objectives/test_cross_entropy.py")
    subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}, check=True)
    assert len(list(tmp_path.glob("seqmill/*.so"))) == 1
