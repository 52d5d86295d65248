import pytest
import torch

from seqcore.models.kernels.linear import OneDnnLinear, linear


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch lacks oneDNN")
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
