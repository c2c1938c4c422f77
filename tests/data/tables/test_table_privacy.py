import io

import numpy as np
import pandas as pd
import pytest
import torch

from gan_ratio import compare
from gan_ratio.core.errors import InputError
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.read import read, read_again


def words(rng, n):
    return np.array(["".join(row) for row in rng.choice(list("bcdfghjklmnpqrstvwxz"), (n, 9))])


def visits(rng, people=60, each=12):
    """No column's name says whose a row is."""
    persons = pd.DataFrame(
        {
            "who": words(rng, people),
            "ward": np.resize(["north", "south"], people),
            "pay": rng.integers(20_000, 900_000, people),
            "born": pd.Timestamp("1940-01-01")
            + pd.to_timedelta(rng.integers(20_000, size=people), "D"),
        }
    )
    rows = persons.iloc[rng.permutation(people * each) % people].reset_index(drop=True)
    return rows.assign(pulse=rng.integers(55, 110, len(rows)))


def outputs(data):
    """Samples that replay the training rows, as the worst generator would, and the saved bytes."""
    encoding, file = data.fit_encoding(np.arange(len(data))), io.BytesIO()
    torch.save(encoding.state(), file)
    restored = type(encoding).from_state(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    samples = restored.decode(encoding.encode(data.values))
    shown = samples.to_csv() + data.masked().values.to_csv() + " ".join(data.notes)
    return samples, file.getvalue() + shown.encode()


def leaked(values, content):
    return [value for value in set(values) if str(value).encode() in content]


@pytest.mark.parametrize(("people", "each"), [(200, 2), (60, 12), (30, 50), (12, 50)])
@pytest.mark.parametrize("dtype", [str, "category"])
def test_entities_are_found_from_the_data(rng, people, each, dtype):
    frame = visits(rng, people, each).astype({"who": dtype})
    data = read(frame)
    samples, content = outputs(data)
    assert pd.factorize(data.groups)[0].tolist() == pd.factorize(frame.who)[0].tolist()
    assert not leaked(frame.who, content)
    assert samples.pay.isin(frame.pay).mean() < 0.01
    assert samples.born.isin(frame.born).mean() < 0.1
    assert not data.masked().values.pay.isin(frame.pay).any()
    assert samples.pay.mean() == pytest.approx(frame.pay.mean(), rel=0.1)
    assert set(samples.ward) == {"north", "south"}
    assert "--keep" in " ".join(data.notes)


@pytest.mark.parametrize("spread", [60, 10**7])
def test_numbers_can_mark_entities(rng, tmp_path, spread):
    frame, numbers = visits(rng), 1000 + rng.choice(spread, 60, replace=False)
    frame["who"] = numbers[pd.factorize(frame.who)[0]]
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    data = read(path)
    samples = outputs(data)[0]
    assert len(set(data.groups)) == 60
    assert samples.who.dtype == "int64"
    assert not samples.who.isin(numbers).any()
    again = read_again(path, ReadOptions(), data.fit_encoding(np.arange(300)))
    assert (again.groups == data.groups).all()
    assert (again.row_hashes() == data.row_hashes()).all()


def test_stand_ins_keep_the_shape_of_a_column(rng):
    frame = visits(rng)
    samples = outputs(read(frame))[0]
    assert samples.who.nunique() == 60
    assert samples.groupby("who").ward.nunique().max() == 1
    assert set(outputs(read(frame, ReadOptions(keep=("who",))))[0].who) == set(frame.who)


@pytest.mark.parametrize("options", [{}, {"drop": ("who",)}, {"group": "who"}, {"label": "ward"}])
def test_the_rows_of_one_person_are_one_record(rng, options):
    frame = visits(rng)
    frame.loc[frame.who == frame.who[0], "ward"] = "secure unit"
    data = read(frame, ReadOptions(**options))
    assert len(set(data.groups)) == 60
    assert not leaked(["secure unit", *frame.who], outputs(data)[1] + str(data.labels).encode())


def test_a_busy_person_is_one_record_and_a_filler_is_many(rng):
    frame = visits(rng, each=3)
    busy, guests = frame.iloc[[0] * 300], visits(rng, 300, 1).assign(who="walk-in")
    frame = pd.concat([frame, busy, guests]).assign(pulse=rng.random(780))
    data = read(frame)
    assert len(set(data.groups)) == 60 + 300
    assert set(outputs(data)[0].who) & set(frame.who) == {"walk-in"}


def test_a_label_of_names_needs_keep(rng):
    with pytest.raises(InputError, match="--keep"):
        read(visits(rng), ReadOptions(label="who"))


def test_sparse_text(rng, tmp_path):
    n, secrets = 400, words(rng, 400)
    some = rng.random((3, n)) < 0.3
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "a": np.where(some[0], secrets, "none"),
            "b": np.where(some[1], secrets, rng.integers(5, size=n).astype(str)),
            "c": np.where(some[2], np.char.add(secrets[np.arange(n) % 9], "@example.org"), "no"),
            "d": rng.integers(7 * 10**9, 8 * 10**9, n),
        }
    )
    pd.concat([frame, frame[:20], frame[:20]]).to_csv(tmp_path / "t.csv", index=False)
    samples, content = outputs(read(tmp_path / "t.csv"))
    assert not leaked(secrets, content)
    assert not samples.d.isin(frame.d).any()
    assert (samples.a[:n] == "none").equals(frame.a == "none")
    assert set("01234") < set(samples.b)


def test_ordinary_categories_stay(rng):
    n = 5000
    land, unit, day = rng.integers(60, size=n), rng.integers(80, size=n), rng.integers(90, size=n)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    frame = pd.DataFrame(
        {
            "country": words(rng, 60)[land],
            "iso": words(rng, 60)[land],
            "unit": words(rng, 80)[unit],
            "firm": words(rng, 20)[unit % 20],
            "result": ["rare"] * 5 + ["usual"] * (n - 5),
            "when": when,
            "elapsed": day,
            "weekday": when.day_name(),
            "x": rng.normal(size=n),
        }
    )
    with_population = frame.drop(columns="iso").assign(people=rng.integers(10**7, size=60)[land])
    for table in (frame, with_population):
        data = read(table)
        assert (data.notes, data.groups) == ((), None)
        text = table.select_dtypes(exclude=["number", "datetime"])
        pd.testing.assert_frame_equal(outputs(data)[0][list(text)], text)


def test_a_second_table_shows_its_own_shared_labels_only(rng):
    first = read(pd.DataFrame({"x": rng.random(50), "a": "none"}))
    second = pd.DataFrame({"x": rng.random(50), "a": ["new"] * 40 + [*words(rng, 10)]})
    assert set(read(second, like=first).masked().values.a) == {"new", "stand-in"}


def test_neither_stand_ins_nor_groups_tell_tables_apart(rng):
    frame = visits(rng)
    data = read(frame)
    fake = read(outputs(data)[0], like=data)
    assert fake.groups is None
    assert not read(frame, like=read(fake.values)).masked().values.pay.isin(frame.pay).any()
    half = frame.who.isin(frame.who.unique()[:30])
    one = read(frame[half])
    for p, q in ((data, fake), (one, read(frame[~half], like=one))):
        encoding = p.shared_encoding(q)
        of_who = np.array(encoding.feature_names) == "who"
        both = np.concatenate([encoding.features(side.values)[:, of_who] for side in (p, q)])
        assert not np.ptp(both, axis=0).any()


def test_group_needs_a_table(rng):
    with pytest.raises(InputError, match="not a table"):
        compare(rng.random(99), rng.random(99), group="who")


@pytest.mark.parametrize("sign", ["age", "sex", "crossing", "serial", "address", "capitals"])
def test_one_sign_is_enough_however_many_rows_an_entity_has(rng, sign):
    who = pd.Series(words(rng, 50))
    columns = {
        "age": {"a": rng.integers(20, 50, 50)},
        "sex": {"a": rng.choice(["F", "M"], 50)},
        "crossing": {name: rng.choice(words(rng, 5), 50) for name in ("city", "occupation")},
        "serial": {"k": [f"P{i:04}" for i in range(50)]},
        "address": {"k": "12 " + who.str.title() + " Road"},
        "capitals": {"k": "ÉVA " + who.str.upper()},
    }
    frame = pd.DataFrame({"k": who} | columns[sign]).iloc[np.arange(2000) % 50]
    data = read(frame.assign(x=rng.random(2000)))
    assert len(set(data.groups)) == 50
    assert not leaked(frame.k, outputs(data)[1])


def test_rows_that_lack_the_name_do_not_share_their_owners_secret(rng):
    frame = visits(rng, each=30)
    frame.loc[frame.who == frame.who[0], "ward"] = "secure unit"
    frame["who"] = frame.who.mask(rng.random(len(frame)) < 0.3)
    samples, content = outputs(read(frame))
    assert not leaked(["secure unit"], content)
    assert {"north", "south"} < set(samples.ward)


def test_the_few_people_who_come_back_are_one_record_each(rng):
    frame = visits(rng, 1000, 1).rename(columns={"who": "patient"})
    frame.loc[0, "ward"] = "secure unit"
    data = read(pd.concat([frame, frame.iloc[[0] * 5]]).assign(pulse=rng.random(1005)))
    assert len(set(data.groups)) == 1000
    assert not leaked(["secure unit"], outputs(data)[1])
