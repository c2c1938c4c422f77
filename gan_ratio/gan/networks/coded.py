"""Networks for classes, made to take a row of numbers instead.

A class is the row that has a 1 in its place and 0 elsewhere, so looking a class up in a table is
one case of multiplying a row by a matrix.
"""

from dataclasses import replace

from torch import nn

from gan_ratio.gan.networks.task import Network, Pair, Task


def or_given_numbers(network: Network) -> Network:
    """`network` must read classes by the tables `code` and `projection`, as `heads` does."""

    def as_classes(task: Task) -> Task:
        numbers = task.given_shape and not task.given_images
        return replace(task, given_shape=None, classes=1) if numbers else task

    def build(task: Task, latent_dim: int, width: int) -> Pair:
        generator, discriminator = network.build(as_classes(task), latent_dim, width)
        if task.given_shape:
            (given,) = task.given_shape
            for owner, name in ((generator, "code"), (discriminator, "projection")):
                table = owner.get_parameter(f"{name}.weight")
                layer = nn.Linear(given, table.shape[1], bias=False)
                nn.init.normal_(layer.weight, std=table.std().item() / given**0.5)
                setattr(owner, name, layer)
        return generator, discriminator

    return Network(
        takes="images, with classes, numbers or no condition",
        suits=lambda task: network.suits(as_classes(task)),
        defaults=network.defaults,
        build=build,
    )
