"""The pretend GPU refuses what CUDA refuses, and allows what CUDA allows.

On a machine with a GPU, the same tables check those rules against the real one.
"""

import contextlib
import copy

import numpy as np
import pytest
import torch
from torch import nn

from support.pretend_gpu import PlacementError, pretend_gpu


def assign(tensor, index, value):
    tensor[index] = value
    return tensor


# Each takes [0., 1., 2.] on a GPU and on the host.
REFUSED = {
    "mixed operands": lambda gpu, host: gpu + host,
    "mixed keyword operands": lambda gpu, host: torch.add(gpu, other=host),
    "a mixed list": lambda gpu, host: torch.cat([gpu, host]),
    "a view": lambda gpu, host: gpu[1:].data * host[1:],
    "a result": lambda gpu, host: gpu.sort().values * host,
    "a forgotten device": lambda gpu, host: gpu * torch.ones(3),
    "a size from the GPU": lambda gpu, host: gpu * torch.arange(gpu.sum()),
    "a download": lambda gpu, host: gpu * gpu.cpu(),
    "a GPU scalar": lambda gpu, host: host * gpu.sum(),
    "a stacked host scalar": lambda gpu, host: torch.stack([gpu.sum(), host.sum()]),
    "writing to a host scalar": lambda gpu, host: host.sum().add_(gpu.sum()),
    "a host output": lambda gpu, host: torch.neg(gpu, out=host),
    "GPU indices for a host tensor": lambda gpu, host: host[gpu.long()],
    "a GPU mask for a host tensor": lambda gpu, host: assign(host, gpu > 0, 0),
    "host values for indices": lambda gpu, host: assign(gpu, [0, 1, 2], host),
    "host indices for gather": lambda gpu, host: gpu.gather(0, host.long()),
    "numpy": lambda gpu, host: gpu.numpy(),
    "a NumPy function": lambda gpu, host: np.asarray(gpu),
    "a NumPy operand": lambda gpu, host: gpu * host.numpy(),
    "a host generator": lambda gpu, host: gpu.normal_(generator=torch.Generator()),
    "a host generator in a factory": lambda gpu, host: torch.rand(
        3, device="cuda", generator=torch.Generator()
    ),
    "a GPU generator": lambda gpu, host: torch.rand(3, generator=torch.Generator("cuda")),
    "a host module": lambda gpu, host: nn.Linear(3, 1)(gpu),
    "under vmap": lambda gpu, host: torch.vmap(lambda row: row * host)(gpu[None]),
}
ON_THE_GPU = {
    "to": lambda gpu, host: host.to("cuda", torch.float64),
    "to a tensor": lambda gpu, host: host.to(gpu),
    "cuda": lambda gpu, host: host.cuda(),
    "as_tensor": lambda gpu, host: torch.as_tensor(host, device=gpu.device),
    "a conversion": lambda gpu, host: gpu.to(torch.int32),
    "a factory": lambda gpu, host: torch.arange(3, device="cuda"),
    "new_tensor": lambda gpu, host: gpu.new_tensor([0, 1, 2]),
    "a deep copy": lambda gpu, host: copy.deepcopy(gpu),
    "a host scalar": lambda gpu, host: host[1] * gpu,
    "host indices": lambda gpu, host: gpu[host.long()],
    "copy_": lambda gpu, host: torch.empty_like(gpu).copy_(host),
    "host values for a slice": lambda gpu, host: assign(gpu * 0, slice(None), host),
    "a GPU generator": lambda gpu, host: (
        gpu + 0 * torch.rand(3, device="cuda", generator=torch.Generator("cuda"))
    ),
    "vmap": lambda gpu, host: torch.vmap(torch.abs)(gpu),
}
ON_THE_HOST = {
    "cpu": lambda gpu, host: gpu.cpu(),
    "copy_": lambda gpu, host: torch.empty(3).copy_(gpu),
    "a list of GPU scalars": lambda gpu, host: torch.tensor(list(gpu)),
    "a GPU scalar as an index": lambda gpu, host: host[None][gpu[0].long()],
    "an upload's source": lambda gpu, host: (host.cuda().zero_(), host)[1],
    "a download is a copy": lambda gpu, host: (gpu.cpu(), gpu.zero_())[0],
}
on_either = pytest.mark.parametrize(
    ("cuda", "error"),
    [
        pytest.param(pretend_gpu, PlacementError, id="pretend"),
        pytest.param(
            contextlib.nullcontext, (RuntimeError, TypeError), id="real", marks=pytest.mark.gpu
        ),
    ],
)


def operands():
    return torch.arange(3.0, device="cuda"), torch.arange(3.0)


@on_either
def test_each_kind_of_misplacement_is_refused(cuda, error):
    for kind, call in REFUSED.items():
        with pytest.raises(error), cuda():
            call(*operands())
            pytest.fail(f"{kind} was allowed")


@on_either
def test_what_cuda_allows_gives_its_result_on_the_right_device(cuda, error):
    for device, calls in {"cuda": ON_THE_GPU, "cpu": ON_THE_HOST}.items():
        for kind, call in calls.items():
            with cuda():
                result = call(*operands())
                assert (result.device.type, result.is_cuda) == (device, device == "cuda"), kind
                assert result.tolist() == [0, 1, 2], kind


def test_two_gpus_do_not_mix():
    with pytest.raises(PlacementError, match="cuda:0 and cuda:1"), pretend_gpu():
        torch.ones(3, device="cuda") + torch.ones(3, device="cuda:1")


def test_a_misplacement_that_the_code_catches_still_fails():
    with pytest.raises(PlacementError), pretend_gpu(), contextlib.suppress(Exception):
        torch.ones(3, device="cuda").numpy()


def test_nothing_is_left_behind():
    before = torch.cuda.device_count(), torch.Generator
    with pretend_gpu():
        tensor = torch.ones(3, device="cuda")
    assert (torch.cuda.device_count(), torch.Generator) == before
    assert tensor.device.type == "cpu"


def fit_by_gradient(device):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(3):
        policy = torch.distributions.Normal(model(torch.randn(8, 3, device=device)), 1)
        optimizer.zero_grad()
        policy.log_prob(policy.sample()).mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
    weight = model[0].weight
    return weight, weight.grad, optimizer.state[weight]["exp_avg"]


@pytest.mark.slow
def test_gradients_and_an_optimizers_state_are_on_their_parameters_device():
    expected = fit_by_gradient("cpu")
    with pretend_gpu():
        tensors = fit_by_gradient("cuda:1")
        assert {str(tensor.device) for tensor in tensors} == {"cuda:1"}
        torch.testing.assert_close(tensors, expected, check_device=False)
