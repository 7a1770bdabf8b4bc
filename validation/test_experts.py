import gguf_inputs
import numpy as np
import pytest
import torch
from gguf_inputs import DTYPES, activations, assert_near, ragged_columns, silu_mul, weight
from gguf_kernels import expert_linear
from gguf_reference import QTYPES

pytestmark = pytest.mark.gpu


def random_ids(tokens, experts, dtype=torch.int64):
    ids = np.random.default_rng(tokens).integers(0, experts, (tokens, 2))
    return torch.from_numpy(ids).to(dtype).to(gguf_inputs.DEVICE)


def exact(x, values, ids):
    x = x.cpu().double().view(len(ids), -1, x.shape[-1], 1)
    return (values.double()[ids.cpu().long()] @ x).squeeze(-1)


@pytest.mark.parametrize("tokens", [1, 21])
@pytest.mark.parametrize("qtype", QTYPES)
def test_formats(record, qtype, tokens):
    shape = (3, 67, ragged_columns(qtype))
    raw, values = weight(qtype, shape)
    x, ids = activations(tokens, shape[2]), random_ids(tokens, 3)
    y = expert_linear(raw, qtype, shape, x, ids)
    assert_near(y, exact(x, values, ids), 0.01)
    record("y", y)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("tokens", [3, 20, 150])
def test_fusions_per_expert(record, tokens, dtype):
    shape = (5, 96, 1024)
    raw, values = weight("NVFP4", shape)
    x = activations(tokens, 2, 2048, dtype=DTYPES[dtype])
    ids, bias, scale = random_ids(tokens, 5, torch.int32), activations(5, 96), activations(5)
    y = expert_linear(raw, "NVFP4", shape, x, ids, bias, silu_mul=True, weight_scale=scale)
    scaled = values * scale.cpu()[:, None, None]
    assert_near(y, exact(silu_mul(x), scaled, ids) + bias[ids].cpu(), 0.015)
    record("y", y)


@pytest.mark.parametrize("tokens", [3, 40])
def test_an_id_out_of_range_gives_zeros(record, tokens):
    shape = (4, 48, 256)
    raw, values = weight("Q4_K", shape)
    x, ids = activations(tokens, 256), random_ids(tokens, 4)
    expected = exact(x, values, ids)
    ids[:3, 0] = torch.tensor([-1, 4, 2**32])
    expected[:3, 0] = 0
    y = expert_linear(raw, "Q4_K", shape, x, ids)
    assert_near(y, expected, 0.01)
    record("y", y)


@pytest.mark.parametrize("experts", [31, 32, 100])
def test_many_experts_of_uneven_popularity(record, experts):
    shape = (experts, 48, 256)
    raw, values = weight("Q4_K", shape)
    x, ids = activations(200, 256), random_ids(200, experts)
    ids[::2, 0], ids[1::4, 0] = experts - 1, 7
    y = expert_linear(raw, "Q4_K", shape, x, ids)
    assert_near(y, exact(x, values, ids), 0.01)
    record("y", y)
