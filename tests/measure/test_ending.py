"""What a run measures and fits at its end, with plain functions in the generator's place."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from gan_ratio.data.pairing import read_given
from gan_ratio.data.read import read
from gan_ratio.measure.encoders import Encoder, load_encoder
from gan_ratio.measure.ending import Ending
from gan_ratio.measure.items import Items
from gan_ratio.measure.scorer import Scorer


def ending(values, draw, given=None, **more):
    data, rows = read(values), np.arange(len(values))
    sides = (Items(data, given, each) for each in (rows[rows % 4 > 0], rows[::4]))
    return Ending(*sides, draw, data.fit_encoding(rows), **more)


def reopened(end, discriminator=None):
    torch.save(end.scorer(discriminator, 0.01), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)

    def network(weights):
        discriminator.load_state_dict(weights)
        return discriminator

    return Scorer.from_state(state, end.encoding, network, end.given_encoding)


def test_an_image_scorer_tells_spoiled_from_sound_and_needs_no_encoder_files(scenes, tiny_encoder):
    def spoiled(n):
        return scenes(n) // 8 * 8

    def draw(n, *_):
        return np.concatenate([scenes(n // 2), spoiled(n - n // 2)])

    scorer = reopened(ending(scenes(200), draw, encoder=load_encoder(tiny_encoder)))
    # Half of q is p, so p/q is 2 on sound images and 0 on spoiled ones.
    assert np.median(scorer(scenes(40))) == pytest.approx(np.log(2), abs=0.35)
    assert np.median(scorer(spoiled(40))) < -2
    g, region = scorer.for_refining(scenes(40), None, True)
    assert len(g) == 40
    assert region.max() < len(scorer.regions.shares)


class Joint(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 32), nn.SiLU(), nn.Linear(32, 1))

    def forward(self, x, c):
        return self.layers(torch.cat([x, c], 1))


def test_a_conditional_scorer_sees_an_item_that_does_not_suit_its_condition(rng):
    c = rng.normal(size=(1500, 1))
    given = read_given(c)
    end = ending(
        c + rng.normal(size=c.shape),
        lambda n, *_: rng.normal(0, 2**0.5, (n, 1)),
        given,
        given_encoding=given.fit_encoding(np.arange(1500)),
    )
    torch.manual_seed(0)
    g = reopened(end, Joint())(np.array([[1.0], [-1.0]]), read_given(np.ones((2, 1)), like=given))
    assert g == pytest.approx(np.log(2) / 2 + 1 / 4 - np.array([0, 2]), abs=0.4)


def test_shifted_and_mirrored_copies_are_memorising(scenes, rng):
    images = scenes(200, (32, 32, 1))

    def copies(n, *_):
        chosen = images[np.arange(200) % 4 > 0][rng.integers(150, size=n), :, ::-1]
        padded = np.pad(chosen, ((0, 0), (4, 4), (4, 4), (0, 0)))
        corners = rng.integers(9, size=(n, 2))
        return np.stack(
            [x[i : i + 32, j : j + 32] for x, (i, j) in zip(padded, corners, strict=True)]
        )

    assert ending(images, copies).memorising()["copied"] > 0.9
    assert not ending(images, lambda n, *_: scenes(n, (32, 32, 1))).memorising()["flagged"]


def test_a_model_that_follows_its_condition_is_not_memorising(rng):
    c = rng.normal(size=(400, 3))
    end = ending(c + 0.01 * rng.normal(size=c.shape), lambda n, c, _: c.values, read_given(c))
    assert not end.memorising()["flagged"]


def test_readings_by_class_find_the_class_that_is_wrong(rng):
    codes = torch.arange(1600) // 800
    end = ending(
        rng.normal(size=(1600, 1)),
        lambda n, codes, _: rng.normal(size=(n, 1)) + 2 * codes.numpy()[:, None],
        codes,
    )
    right, wrong = end.by_class(end.held_out, ["right", "wrong"])
    assert (right["label"], wrong["samples"]) == ("right", 200)
    assert right["js"]["low"] == 0
    assert wrong["kl_forward"]["low"] < 2 < wrong["kl_forward"]["high"]


def test_the_work_grows_with_the_budget_and_no_image_is_encoded_twice(scenes, monkeypatch):
    class Counting(nn.Module):
        count = 0

        def forward(self, x):
            self.count += len(x)
            return x.mean((2, 3))

    def encoded(budget):
        shape, network = (8, 8, 1), Counting()
        end = ending(
            scenes(2400, shape),
            lambda n, *_: scenes(n, shape),
            encoder=Encoder(network),
            budget=budget,
        )
        for _ in range(2):
            end.measure(end.held_out)
        return network.count

    monkeypatch.setattr("gan_ratio.measure.method.THOROUGH_VIEWS", [("linear", ["encoder"])])
    assert (encoded(64), encoded(240_000)) == (1000, 1200)


def test_evidence_holds_no_personal_text(rng):
    def table(n):
        email = [f"person{i}@example.org" for i in rng.integers(10**6, size=n)]
        contact = np.where(rng.random(n) < 0.4, email, "none")
        return pd.DataFrame({"size": rng.normal(size=n), "contact": contact})

    data = read(table(200))
    encoding = data.fit_encoding(np.arange(200))
    rows = encoding.encode(data.values)
    end = ending(data, lambda n, *_: encoding.decode(rows[rng.integers(200, size=n)]))
    evidence = end.measure(end.held_out).evidence()
    assert "none" in str(evidence["columns"])
    assert "example.org" not in str(evidence)
    assert set(evidence["missed"]["rows"]) <= set(end.held_out.rows)
