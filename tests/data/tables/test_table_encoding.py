import io

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import ks_2samp

from gan_ratio.core.errors import InputError
from gan_ratio.data.tables.encoding import TableEncoding
from gan_ratio.data.tables.options import TableOptions
from gan_ratio.data.tables.reader import read_table
from gan_ratio.data.tables.writer import write_csv


def every_type(seed, n):
    rng = np.random.default_rng(seed)

    def gaps(values):
        return pd.Series(values).mask(rng.random(n) < 0.2)

    def spans(count, unit):
        return pd.to_timedelta(rng.integers(0, count, n), unit=unit)

    start = pd.Timestamp("2023-01-01")
    return pd.DataFrame(
        {
            "real": rng.normal(size=n) * 10.0 ** rng.integers(-8, 8),
            "money": gaps(rng.lognormal(3, 1, n).round(2)),
            "single": rng.normal(size=n).round(3).astype("float32"),
            "small": rng.integers(0, 256, n).astype("uint8"),
            "count": gaps(pd.array(rng.poisson(3, n), dtype="Int32")),
            "nullable": gaps(pd.array(rng.random(n).round(1), dtype="Float64")),
            "arrow": gaps(pd.array(rng.poisson(3, n), dtype="int64[pyarrow]")),
            "huge": rng.choice([2**60 + 1, 2**60 + 2], n),
            "flag": rng.random(n) < 0.3,
            "maybe": gaps(pd.array(rng.random(n) < 0.5, dtype="boolean")),
            "text": gaps(rng.choice(["a", "b", "=c"], n)),
            "objects": pd.Series(rng.choice(["x", "y"], n), dtype=object),
            "strings": gaps(pd.array(rng.choice(["x", "y"], n), dtype="string")),
            "grade": gaps(pd.Categorical(rng.choice(list("lmh"), n), list("lmhx"), ordered=True)),
            "band": pd.cut(rng.random(n), [0, 0.5, 1]),
            "day": gaps((start + spans(700, "D")).as_unit("s")),
            "date": (start + spans(700, "D")).date,
            "local day": (start + spans(700, "D")).tz_localize("Europe/Berlin"),
            "moment": gaps((start + spans(10**10, "ms")).as_unit("ns").tz_localize("UTC")),
            "wait": gaps(spans(500, "min")),
            "constant": 7.5,
            "nothing": np.nan,
            5: rng.integers(0, 5, n) * 100,
        }
    )


def fit(frame):
    data = read_table(frame, TableOptions())
    return data.fit_encoding(np.arange(len(data)))


def noise(encoding, n):
    return torch.randn(n, *encoding.shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(("seed", "n"), [(0, 12), (1, 40), (2, 300), (3, 3000)])
def test_round_trip_through_a_saved_state(seed, n):
    frame = every_type(seed, n)
    file = io.BytesIO()
    torch.save(fit(frame).state(), file)
    encoding = TableEncoding.from_state(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    x = encoding.encode(frame)
    assert x.dtype == torch.float32
    assert torch.equal(x, fit(frame).encode(frame))
    back = encoding.decode(x)
    assert back.dtypes.to_dict() == frame.dtypes.to_dict()
    fine = ["real", "moment"]  # finer than float32 can carry
    pd.testing.assert_frame_equal(
        back.drop(columns=fine), frame.drop(columns=fine), check_exact=True
    )
    for name in fine:
        assert (back[name] - frame[name]).abs().max() < 1e-4 * frame[name].std()
    assert np.isfinite(encoding.features(frame)).all()


def test_any_output_decodes_to_valid_rows():
    frame = every_type(0, 200)
    encoding = fit(frame)
    x = noise(encoding, 2000) * 3
    x[0], x[1], x[2] = torch.nan, torch.inf, -1e30
    samples = encoding.decode(x)
    for name in ["real", "money", "single", "small", "count", "day", "moment", "wait"]:
        assert samples[name].dropna().between(frame[name].min(), frame[name].max()).all()
    assert samples["money"].equals(samples["money"].round(2))
    assert set(samples[5]) == {0, 100, 200, 300, 400}
    assert (samples["local day"].dt.hour == 0).all()
    assert samples["day"].equals(samples["day"].dt.normalize())
    assert samples["nothing"].isna().all()


def test_a_poor_generator_is_corrected_to_each_marginal():
    rng, n = np.random.default_rng(0), 20_000
    size = rng.lognormal(size=n)
    frame = pd.DataFrame(
        {
            "size": size,
            "twin": 2 * size,
            "spiked": np.where(rng.random(n) < 0.1, 1.01, rng.lognormal(size=n).round(3)),
            "claims": np.where(rng.random(n) < 0.9, 0, rng.exponential(100, n)),
            "gappy": np.where(rng.random(n) < 0.25, np.nan, 3 * size),
            "colour": rng.choice(["red", "green", "blue"], n, p=[0.7, 0.29, 0.01]),
        }
    )
    encoding = fit(frame)
    layer = encoding.output_layer(lambda n: 0.5 * noise(encoding, n) + 0.3)
    samples = encoding.from_output(layer(0.5 * noise(encoding, 100_000) + 0.3))
    assert max(len(marginal.knots) for marginal in encoding.marginals) <= 1000
    for name in ["size", "spiked", "claims", "gappy"]:
        assert ks_2samp(samples[name].dropna(), frame[name].dropna()).statistic < 0.015
    for name, value in [("spiked", 1.01), ("claims", 0), ("colour", "blue")]:
        assert (samples[name] == value).mean() == pytest.approx(
            (frame[name] == value).mean(), rel=0.07, abs=0.002
        )
    assert samples["gappy"].isna().mean() == pytest.approx(frame["gappy"].isna().mean(), abs=0.005)
    assert samples["size"].mean() == pytest.approx(size.mean(), rel=0.04)
    assert samples["size"].isin(size).mean() < 0.001
    assert samples["size"].corr(samples["twin"], method="spearman") > 0.99


def test_a_wide_table_comes_back():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 40)).cumsum(1).round(2)).add_prefix("c")
    encoding = fit(frame)
    pd.testing.assert_frame_equal(encoding.decode(encoding.encode(frame)), frame, atol=0.011)


def test_exact_relations_between_discrete_columns_survive_any_noise():
    rng = np.random.default_rng(0)
    town, gap = rng.integers(60, size=3000), rng.random(3000) < 0.2
    frame = pd.DataFrame(
        {
            "county": [f"c{t * 7 % 11}" for t in town],
            "town": [f"t{t}" for t in town],
            "a": np.where(gap, np.nan, rng.normal(size=3000).round(2)),
            "b": np.where(gap, np.nan, rng.normal(size=3000).round(2)),
        }
    )
    encoding = fit(frame)
    pd.testing.assert_frame_equal(encoding.decode(encoding.encode(frame)), frame)
    samples = encoding.decode(noise(encoding, 5000))
    assert set(samples.county + samples.town) == set(frame.county + frame.town)
    assert samples.a.isna().equals(samples.b.isna())


def test_network_space_is_white():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.exp(rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 3))))
    x = fit(frame).encode(frame).numpy()
    np.testing.assert_allclose(np.cov(x.T), np.eye(3), atol=0.03)


def test_labels_are_ordered_by_what_goes_with_them():
    rng = np.random.default_rng(0)
    rank, names = rng.integers(0, 6, 2000), np.array(list("dbface"))
    frame = pd.DataFrame({"grade": names[rank], "x": rank + rng.normal(size=2000)})
    assert "".join(fit(frame).schema.columns[0].levels) in ("dbface", "ecafbd")


def test_only_the_given_rows_are_fitted():
    frame = pd.DataFrame({"x": [0.5, 1.5, 0.5, 99.5], "g": ["a", "b", "a", "held"]})
    encoding = read_table(frame, TableOptions(keep=("g",))).fit_encoding(np.arange(3))
    samples = encoding.decode(noise(encoding, 500))
    assert (samples["x"].max(), set(samples["g"])) == (1.5, {"a", "b"})
    assert encoding.encode(frame).isfinite().all()
    assert encoding.features(frame)[3].tolist() == [0, 0, 99.5]


def test_shared_features_are_symmetric_and_narrow():
    rng = np.random.default_rng(0)
    p = pd.DataFrame({"x": rng.random(3000), "area": [f"A{i}" for i in rng.integers(0, 500, 3000)]})
    q = pd.DataFrame({"area": ["new"] * 100, "x": [np.nan, 0.5] * 50})
    first, second = read_table(p, TableOptions()), read_table(q, TableOptions())
    one = first.shared_encoding(read_table(q, TableOptions(), like=first))
    other = second.shared_encoding(read_table(p, TableOptions(), like=second))
    assert one.feature_names == other.feature_names == ["area"] * 18 + ["x"] * 2
    for frame in (p, q):
        assert (one.features(frame) == other.features(frame)).all()
    assert one.features(q)[:2, [0, 17, 19]].round(4).tolist() == [[1, 0.0323, 1], [1, 0.0323, 0]]


def test_the_output_layer_and_from_scores_make_up_decode():
    encoding = fit(every_type(0, 100)[["money", "text", "small"]])
    x = noise(encoding, 50)
    assert encoding.from_scores(encoding.output_layer()(x)).equals(encoding.decode(x))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".xlsx"])
def test_written_files_read_back_as_the_same_rows(tmp_path, suffix):
    frame = every_type(0, 40).drop(columns="real" if suffix == ".xlsx" else [])
    frame.loc[0, "date"] = None
    data = read_table(frame, TableOptions())
    out = tmp_path / f"samples{suffix}"
    data.fit_encoding(np.arange(40)).write([frame[:1], frame[1:]], 40, out)
    assert (read_table(out, TableOptions(), like=data).row_hashes() == data.row_hashes()).all()
    assert read_table(out, TableOptions()).values.shape == frame.shape


def test_npy_holds_numbers_only(tmp_path):
    frame = every_type(0, 20)
    numeric = frame[["money", "count", "flag"]]
    fit(numeric).write([numeric[:5], numeric[5:]], 20, tmp_path / "x.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), numeric.astype("float64"))
    for name, message in [("y.npy", "'text' is not numeric"), ("y.png", r"\.csv")]:
        with pytest.raises(InputError, match=message):
            fit(frame).write([frame], 20, tmp_path / name)
        assert not (tmp_path / name).exists()


@pytest.mark.parametrize("width", [1, 2])
def test_text_stays_text_in_a_spreadsheet(tmp_path, width):
    texts = ["=1+1", "+x", "-x", "@x", "'=x", "it's", "a;b;c", 'say "x"', "a\nb", "NA", np.nan] * 2
    frame = pd.DataFrame({"=name": texts, "x": [-1.5] * 21 + [None]}).iloc[:, :width]
    write_csv([frame], tmp_path / "t.csv")
    raw = pd.read_csv(tmp_path / "t.csv")
    assert raw["'=name"].tolist()[:4] == ["'=1+1", "'+x", "'-x", "'@x"]
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv", TableOptions()).values, frame)
