import torch
from torch import nn

from gan_ratio.monitor.best import KeepBest
from gan_ratio.monitor.progress import progress_text
from gan_ratio.monitor.trend import clearly_better, plateau


def readings(*values, samples=1000):
    return [{"js_seen": js, "js_error": 0.01, "samples": samples} for js in values]


def in_features(*values, encoder="net"):
    """Images, whose JS stays at its ceiling."""
    return [
        readings(0.69)[0]
        | {"features_seen": kl, "features_error": 0.05, "features_parts": [kl, kl + 0.1]}
        | {
            "in_features": {
                "encoder": encoder,
                "kl_forward": {"value": kl},
                "kl_reverse": {"value": 1},
            }
        }
        for kl in values
    ]


def test_plateau():
    assert plateau(readings(0.5, 0.2, 0.1, 0.101, 0.099, 0.12), 3)
    assert not plateau(readings(0.5, 0.2, 0.1, 0.101, 0.07, 0.12), 3)
    assert not plateau(readings(*[0.69] * 8), 3)
    assert not plateau(readings(*[0.1] * 8, samples=60), 3)


def test_only_a_clear_and_informative_gain_is_better():
    good, close, bad, saturated, worse = readings(0.1, 0.13, 0.3, 0.63, 0.693)
    assert clearly_better(good, bad)
    assert clearly_better(good, worse)
    assert not clearly_better(good, close)
    assert not clearly_better(saturated, worse)
    assert not clearly_better(*readings(0.1, 0.5, samples=60))


def test_images_are_judged_in_features():
    assert plateau(in_features(90, 5, 5.1, 5), 2)
    assert not plateau(in_features(90, 5, 4.5, 4), 2)
    assert clearly_better(*in_features(3, 4))
    assert not clearly_better(*in_features(3, 3.2))
    assert progress_text(in_features(3), {}) == "in features KL(p||q) 3.00, KL(q||p) 1.00"


def test_unlike_readings_are_never_compared():
    assert not plateau(readings(0.1, 0.1) + in_features(5, 4), 2)
    assert not clearly_better(*in_features(1), *in_features(5, encoder="other"))


def test_the_best_generator_comes_back_only_if_a_second_reading_agrees():
    generator = nn.Linear(1, 1)
    keeper, curve = KeepBest(generator), readings(0.3, 0.1, 0.2, 0.5)
    for step, reading in enumerate(curve):
        nn.init.constant_(generator.bias, step)
        keeper.hear(reading)
    earlier = keeper.earlier_if_better(curve[-1], lambda g: curve[int(g.bias.item())])
    assert torch.equal(earlier.bias, torch.ones(1))
    assert generator.bias.item() == 3
    assert keeper.earlier_if_better(curve[-1], lambda g: curve[0]) is None
