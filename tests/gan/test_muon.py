"""Muon against the singular value decomposition, and against Adam for what it leaves to Adam."""

import copy

import pytest
import torch
from torch import nn

from gan_ratio.core.adam import Adam
from gan_ratio.core.muon import Muon


@pytest.mark.parametrize("shape", [(64, 16, 3, 3), (200, 64)])
def test_a_step_is_as_long_in_every_direction(shape):
    torch.manual_seed(0)
    w = nn.Parameter(torch.zeros(shape))
    u, _, v = torch.linalg.svd(torch.randn(shape).flatten(1), full_matrices=False)
    w.grad = (u * torch.logspace(0, -1, 64) @ v).view(shape)
    Muon([w], 0.01, (0.0, 0.99)).step()
    along = u.T @ -w.detach().flatten(1) @ v.T / (0.004 * max(len(w), w[0].numel()) ** 0.5)
    torch.testing.assert_close(along, 0.95 * torch.eye(64), atol=0.3, rtol=0)


def test_small_weights_follow_adam_and_all_resume_exactly():
    def stepped(network, optimizer, steps):
        for seed in steps:
            torch.manual_seed(seed)
            for w in network.parameters():
                w.grad = torch.randn_like(w)
            optimizer.step()
        return copy.deepcopy(optimizer.state_dict())

    whole = nn.Linear(64, 64)
    parts, plain = copy.deepcopy(whole), copy.deepcopy(whole)
    stepped(whole, Muon(whole.parameters(), 0.01, (0.5, 0.9)), range(4))
    stepped(plain, Adam(plain.parameters(), 0.01, (0.5, 0.9)), range(4))
    first, second = (Muon(parts.parameters(), 0.01, (0.5, 0.9)) for _ in range(2))
    second.load_state_dict(stepped(parts, first, range(2)))
    stepped(parts, second, range(2, 4))
    assert whole.bias.equal(plain.bias)
    assert whole.weight.equal(parts.weight)
