"""Every built-in network builds for what it claims to suit, and reads all of its inputs."""

import dataclasses

import pytest
import torch

from gan_ratio import InputError
from gan_ratio.gan.networks.registry import NETWORKS, Task, default_network, network_named
from gan_ratio.runs.config import gather

TASKS = {
    "numbers": Task(shape=(3,), rows=100),
    "numbers by class": Task(shape=(3,), classes=2, rows=100),
    "numbers given numbers": Task(shape=(2,), given_shape=(3,)),
    "numbers given images": Task(shape=(2,), given_shape=(3, 9, 20), given_images=True),
    "grey images": Task(shape=(1, 28, 28), images=True),
    "tiny images": Task(shape=(4, 3, 2), images=True),
    "long images by class": Task(shape=(3, 9, 70), images=True, classes=2),
    "images given numbers": Task(shape=(3, 12, 12), images=True, given_shape=(5,)),
    "images given smaller": Task(
        shape=(3, 21, 30), images=True, given_shape=(1, 7, 7), given_images=True
    ),
    "images given larger": Task(
        shape=(1, 5, 6), images=True, given_shape=(4, 16, 11), given_images=True
    ),
}
SUITED = [(n, t) for n, row in NETWORKS.items() for t, task in TASKS.items() if row.suits(task)]


def conditions(task, n):
    if task.classes:
        return (torch.arange(n) % task.classes,)
    return (torch.randn(n, *task.given_shape),) if task.given_shape else ()


@pytest.mark.parametrize(("name", "task"), SUITED)
def test_a_network_reads_all_of_its_inputs(name, task):
    torch.manual_seed(0)
    task = TASKS[task]
    g, d = NETWORKS[name].build(task, 6, 4)
    with torch.no_grad():  # some layers start at zero
        for weight in (*g.parameters(), *d.parameters()):
            weight += 0.1 * torch.randn_like(weight)
    z, c = torch.randn(6, 6), conditions(task, 6)

    def made(z, c):
        torch.manual_seed(0)
        return g(z, *c)

    x = made(z, c)
    assert x.shape == (6, *task.shape)
    assert not torch.allclose(x, made(-z, c))
    logits = d(x, *c)
    assert logits.shape == (6,)
    logits.sum().backward()
    assert all(w.grad is not None for m in (g, d) for w in m.parameters() if w.requires_grad)

    # Scores are asked for in batches of any size.
    d.eval()
    torch.testing.assert_close(
        d(x, *c)[:1], d(x[:1], *(each[:1] for each in c)), atol=1e-4, rtol=1e-3
    )
    if c:
        assert not torch.allclose(x, made(z, [c[0].flip(0)]))
        assert not torch.allclose(d(x, *c), d(x, c[0].flip(0)))


@pytest.mark.parametrize("gpu", [False, True])
def test_defaults_are_valid_settings(gpu):
    for name, task in SUITED:
        defaults = NETWORKS[name].defaults(dataclasses.replace(TASKS[task], gpu=gpu))
        assert {"width", "latent_dim", "batch_size"} <= gather(None, defaults).keys()


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_the_default_network_suits_its_task(task):
    assert NETWORKS[default_network(task, torch.randn(64, *task.shape))].suits(task)


def test_wrong_names_are_refused():
    with pytest.raises(InputError, match="takes images"):
        network_named("dcgan", TASKS["numbers"])
    with pytest.raises(InputError, match="stylegan2"):
        network_named("stylegan", TASKS["grey images"])
