"""The command keeps size limits in the labels that it writes, and knows a table of places."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import kmeans_fast as kf
from kmeans_fast._cli.main import main


@pytest.fixture
def stops(run):
    """Most of these rows are copies, which prices alone cannot split."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.exponential(size=(8, 2)).round(2), columns=["x", "y"])
    frame = frame.sample(120, replace=True, random_state=0, ignore_index=True)
    frame["load"], frame["depot"] = rng.integers(1, 9, 120), ["north", "south"] * 60
    frame.to_csv("stops.csv", index=False)
    return frame


@pytest.mark.parametrize("options", ["", "--missing drop", "--by depot"])
def test_the_written_labels_keep_the_limits(run, stops, options):
    if "drop" in options:
        pd.concat([stops[:3].assign(x=np.nan), stops]).to_csv("stops.csv", index=False)
    size = 15 if "by" in options else 30
    run(f"fit stops.csv -k 4 --columns x,y --size-max {size} -o out.csv --model m.npz", options)
    out = pd.read_csv("out.csv").dropna()
    assert len(out) == 120
    assert (
        out.groupby(["depot", "cluster"] if "by" in options else "cluster").size() == size
    ).all()
    if "by" not in options:
        centres = kf.load("m.npz").cluster_centers_[out["cluster"].astype(int)]
        np.testing.assert_allclose(out["distance"], np.hypot(*(out[["x", "y"]] - centres).T.values))


def test_weights_a_limit_for_each_cluster_and_predict(run, stops):
    limits = "--weights load --size-min 100,50,0 --size-max 400,120,100"
    found = json.loads(run("fit stops.csv -k 3 --json --model m.npz -o out.csv", limits))
    loads = pd.read_csv("out.csv").groupby("cluster")["load"].sum()
    assert loads.tolist() == found["weights"]
    assert (loads >= [100, 50, 0]).all()
    assert (loads <= [400, 120, 100]).all()
    model, predicted = kf.load("m.npz"), pd.read_csv(io.StringIO(run("predict m.npz stops.csv")))
    assert found["prices"] == model.center_prices_.tolist()
    assert np.array_equal(predicted["cluster"], model.predict(stops))


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-k 4 --size-max 29", 1, "= 116, but X has 120 rows"),
        ("-k 4 --size-max 30,40", 2, "one for each of the 4"),
        ("-k 4 --size-min many", 2, "not a number"),
        ("-k auto --size-max 50", 2, "need a single -k"),
        ("-k 4 --size-max 50 --trim 0.1", 2, "not supported with trim"),
    ],
)
def test_refusals(run, stops, options, status, message):
    assert message in run("fit stops.csv --columns x,y", options, status=status)


@pytest.mark.parametrize("order", [["Lat", "Lon"], ["Lon", "Lat"]])
def test_places_are_known_by_their_names(run, capsys, order):
    frame = pd.DataFrame({"Lat": [-17, -17, 48.5, 48.7], "Lon": [179, -179, 2.1, 2.3]})
    frame[order].assign(name=list("abcd")).to_csv("places.csv", index=False)
    assert main("fit places.csv -k 2 --model m.npz -o out.csv".split()) == 0  # noqa: SIM905
    assert "so the metric is haversine" in capsys.readouterr().err
    out = pd.read_csv("out.csv")
    assert list(out)[:2] == order
    assert out["cluster"][0] == out["cluster"][1] != out["cluster"][2]
    assert out["distance"][0] == pytest.approx(106.3, abs=0.1)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(run("predict m.npz places.csv"))), out)
    again = json.loads(run("fit places.csv --init m.npz --json"))
    assert (again["metric"], again["columns"]) == ("haversine", ["Lat", "Lon"])
    for option in ("--metric euclidean", "--standardize"):
        found = json.loads(run("fit places.csv -k 2 --json", option))
        assert (found["metric"], found["columns"]) == ("euclidean", order)


def test_columns_that_are_not_degrees_stay_plain_numbers(run):
    pd.DataFrame({"lat": [1.5, 250.5, 3], "lon": [1.5, 2, 3]}).to_csv("other.csv", index=False)
    assert json.loads(run("fit other.csv -k 2 --json"))["metric"] == "euclidean"
    assert "needs a latitude" in run("fit other.csv -k 2 --metric haversine", status=1)


@pytest.mark.parametrize("tiny", ["airport", "west"])
def test_a_group_too_small_for_limits_leaves_them_to_the_others(run, stops, tiny):
    pd.concat([stops, stops[:1].assign(depot=tiny)]).to_csv("stops.csv", index=False)
    run("fit stops.csv -k 4 --columns x,y --size-max 15 --by depot -o out.csv")
    sizes = pd.read_csv("out.csv").groupby(["depot", "cluster"]).size()
    assert sorted(sizes) == [1] + [15] * 8
