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


@pytest.mark.parametrize("rate", [0, 0.2])
def test_orders_with_the_label_hold(rng, rate):
    rooms = rng.integers(2, 8, 600)
    beds = rng.integers(1, rooms)
    columns = {"baths": rng.integers(beds), "beds": beds, "doors": rooms + rng.random(600)}
    q = samples(with_gaps(columns, rate, rng).assign(rooms=rooms), "rooms")
    assert not ((q.baths >= q.beds) | (q.beds >= q.rooms) | (q.doors < q.rooms)).any()
    assert (q.rooms == np.resize(rooms, len(q))).all()


@pytest.mark.parametrize(("rate", "form"), [(0, "%H:%M"), (0.2, "%I:%M %p")])
def test_times_of_day_stay_in_order(rng, rate, form):
    opens = pd.Series(pd.Timestamp(0) + pd.to_timedelta(rng.integers(16, 32, 900) * 30, "min"))
    closes = opens + pd.to_timedelta(rng.integers(1, 6, 900) * 30, "min")
    columns = {"opens": opens.dt.strftime(form), "closes": closes.dt.strftime(form)}
    q = samples(with_gaps(columns | {"x": rng.random(900)}, rate, rng))
    assert not (pd.to_datetime(q.closes, format=form) <= pd.to_datetime(q.opens, format=form)).any()


@pytest.mark.parametrize(("rate", "label"), [(0, None), (0.2, None), (0.2, "state")])
def test_many_whole_number_codes_stay_nested(rng, rate, label):
    i = rng.integers(300, size=1500)
    zips, counties = rng.choice(90_000, 300, False), rng.choice(900, 100, False)
    full = pd.DataFrame({"zip": zips[i], "county": counties[i % 100], "state": i % 5})
    frame = with_gaps(full.assign(pay=rng.normal(3 * full.state)), rate, rng)
    q = samples(frame.assign(state=full.state) if label else frame, label)
    for pair in (["zip", "county"], ["county", "state"], ["zip", "state"]):
        both = q[pair].dropna().astype(int)
        assert len(both.merge(full[pair].drop_duplicates())) > 0.99 * len(both)
    assert q.zip.nunique() > 250
    assert label or q.pay.corr(q.state) > 0.8


def test_numbers_that_recur_only_in_copied_rows_are_no_codes(rng):
    frame = pd.DataFrame({"pay": rng.integers(10**6, size=300), "sex": rng.choice(["f", "m"], 300)})
    assert samples(pd.concat([frame, frame[:200]])).pay.isin(frame.pay).mean() < 0.05


def test_categories_that_spell_numbers_stay_in_order(rng):
    low = rng.integers(5, 15, 600)
    columns = {"low": pd.Categorical(low.astype(str)), "high": low + 3 * rng.random(600)}
    q = samples(with_gaps(columns, 0.2, rng))
    assert not (q.low.astype(float) > q.high).any()
