import pytest
import torch

from seqcore.models.kernels import linear as kernel
from seqcore.models.kernels.linear import ONEDNN_TORCH_VERSIONS, OneDnnLinear, linear

pytestmark = pytest.mark.skipif(
    not (
        torch.backends.mkldnn.is_available() and torch.__version__.startswith(ONEDNN_TORCH_VERSIONS)
    ),
    reason="this torch's oneDNN is not used",
)


@pytest.mark.parametrize(
    ("version", "uses_onednn"),
    [("2.11.0+cu128", True), ("2.13.1", True), ("2.14.0", False), ("2.110.0", False)],
)
def test_the_private_operator_is_used_only_on_known_versions(monkeypatch, version, uses_onednn):
    amd = {"cpu_name": "AMD EPYC", "avx512_f": True}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: amd)
    monkeypatch.setattr(torch, "__version__", version)
    monkeypatch.setattr(kernel, "_prefers_onednn", kernel._prefers_onednn.__wrapped__)  # Uncached.
    x = torch.ones(256, 256, requires_grad=True)
    product = linear(x, x)
    assert product.grad_fn.name().startswith("OneDnn") == uses_onednn
    assert (product == 256).all()


@pytest.mark.parametrize("method", [linear, OneDnnLinear.apply])
@pytest.mark.parametrize(("inputs", "outputs"), [(130, 70), (70, 130)])
def test_values_and_gradients_match_the_formula(method, inputs, outputs):
    torch.manual_seed(0)
    shapes = [(501, inputs), (outputs, inputs), (outputs,)]
    x, weight, bias = leaves = [torch.randn(shape, requires_grad=True) for shape in shapes]
    direction = torch.randn(501, outputs)
    found, expected = (
        [result, *torch.autograd.grad(result, leaves, direction)]
        for result in (method(x, weight, bias), (x.double() @ weight.double().T + bias).float())
    )
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=1e-5)
