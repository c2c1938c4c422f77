import numpy as np
import pandas as pd
import pytest
import torch

from gan_ratio.data.tables.options import TableOptions
from gan_ratio.data.tables.reader import read_table


def samples(frame, label=None, n=4000):
    """From a generator that has learned nothing, which is the hardest case."""
    data = read_table(frame, TableOptions(), label)
    encoding = data.fit_encoding(np.arange(len(data)))

    def noise(n):
        return torch.randn(n, *encoding.shape, generator=torch.Generator().manual_seed(n))

    values = encoding.from_output(encoding.output_layer(noise)(noise(n)))
    return encoding.with_labels(values, np.resize(data.labels, n)) if label else values


def with_gaps(columns, rate, rng):
    frame = pd.DataFrame(columns)
    return frame.mask(rng.random(frame.shape) < rate)


@pytest.mark.parametrize("rate", [0, 0.3])
def test_orders_hold_and_durations_stay_short(rng, rate):
    n, day = 1500, pd.Timedelta(days=1)
    start = pd.Timestamp("2022-01-01") + rng.integers(700, size=n) * day
    end = start + rng.integers(1, 8, n) * day
    rooms, price = rng.integers(1, 6, n), rng.lognormal(3, 1, n)
    columns = {
        "paid": end + rng.integers(0, 30, n) * day,
        "start": start,
        "end": end,
        "rooms": rooms,
        "bedrooms": rng.integers(rooms + 1),
        "price": price,
        "cost": price * rng.random(n) ** 0.2,
    }
    q = samples(with_gaps(columns, rate, rng))
    assert not ((q.end <= q.start) | (q.paid < q.end)).any()
    assert not ((q.bedrooms > q.rooms) | (q.cost > q.price)).any()
    assert (q.end - q.start).median() < 7 * day
    assert set(q.rooms.dropna()) == {1, 2, 3, 4, 5}
    assert q.end.isna().mean() == pytest.approx(rate, abs=0.03)


@pytest.mark.parametrize(("rate", "label"), [(0, None), (0.2, None), (0.2, "firm"), (0, "dept")])
def test_nestings_hold(rng, rate, label):
    dept = rng.integers(40, size=2500)
    names = {"dept": dept, "firm": dept * 7 % 10, "land": dept * 7 % 10 % 3, "floor": dept // 10}
    full = pd.DataFrame(names).astype(str).add(pd.Series({name: name for name in names}))
    frame = with_gaps(full.assign(pay=rng.normal(dept % 5)), rate, rng)
    q = samples(frame.assign(**{label: full[label]}) if label else frame, label)
    for pair in (["dept", "firm"], ["firm", "land"], ["dept", "land"], ["dept", "floor"]):
        both = q[pair].dropna()
        assert len(both.merge(full[pair].drop_duplicates())) > 0.99 * len(both)
    assert q.dept.value_counts(normalize=True).max() < 0.045


def test_cells_that_go_missing_by_value_keep_their_marginal(rng):
    age = rng.normal(size=4000)
    pay = (age + 0.1 * rng.normal(size=4000)).round(1)
    frame = pd.DataFrame({"age": age, "pay": np.where(age < 0.5, pay, np.nan)})
    q = samples(frame)
    assert q.pay.mean() == pytest.approx(frame.pay.mean(), abs=0.05)
    assert (q.pay - q.age).abs().median() < 0.12


def test_the_stand_ins_of_rare_labels_are_nested_too(rng):
    town = pd.Series(rng.integers(300, size=1200))
    columns = {"town": "t" + town.astype(str), "county": "c" + (town % 30).astype(str)}
    q = samples(with_gaps(columns | {"x": rng.random(1200)}, 0.1, rng))
    assert q.town.str.startswith("stand-in").any()
    assert q.groupby("town").county.nunique().max() == 1
