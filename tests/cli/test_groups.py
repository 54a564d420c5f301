"""`fit --by` fits one model for each group, and `predict` applies each to its own rows."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import kmeans_fast as kf

COLUMNS = ["spend", "visits"]


@pytest.fixture
def sales(run):
    rng = np.random.default_rng(0)
    shops = rng.permutation([*rng.choice([3, 12, 100], 200), 7, 7])
    spend, visits = (shops * rng.lognormal(size=202)).round(2), rng.normal(size=202).round(3)
    frame = pd.DataFrame({"spend": spend, "shop": shops, "visits": visits})
    frame.to_csv("sales.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("options", "params"),
    [
        ("", {}),
        ("--standardize --trim 0.1", {"standardize": True, "trim": 0.1}),
        ("--max-memory 30MB", {"max_memory": "30MB"}),
    ],
)
def test_each_group_gets_its_own_model(run, sales, options, params):
    if "trim" in options:
        sales = sales[sales.shop != 7].reset_index(drop=True)
        sales.to_csv("sales.csv", index=False)
    run("fit sales.csv --by shop -k 3 --seed 1 --model m.npz -o fitted.csv", options)
    sales.to_parquet("sales.parquet")
    predicted = pd.read_csv(io.StringIO(run("predict m.npz sales.parquet")))
    pd.testing.assert_frame_equal(predicted, pd.read_csv("fitted.csv"))
    models = kf.load_many("m.npz")
    assert list(models) == [str(shop) for shop in sorted(set(sales.shop))]
    for shop, rows in sales.groupby("shop"):
        alone = kf.KMeans(min(3, len(rows)), random_state=1, **params).fit(rows[COLUMNS])
        assert (models[str(shop)].cluster_centers_ == alone.cluster_centers_).all()
        assert (models[str(shop)].predict(rows) == alone.labels_).all()
        assert (predicted.cluster[rows.index] == alone.labels_).all()
        assert np.allclose(predicted.distance[rows.index], alone.nearest(rows[COLUMNS])[1][:, 0])


def test_the_reports_list_the_groups(run, sales):
    text = run("fit sales.csv --by shop -k 3")
    assert "left out: shop (the groups)" in text
    assert "groups: 4, by shop\ngroups with fewer than 3 rows, and so one cluster a row: 1" in text
    found = json.loads(run("fit sales.csv --by shop -k 3 --columns spend --json"))
    alone = kf.KMeans(3).fit(sales[sales.shop == 12][["spend"]])
    assert (found["by"], found["groups"]["12"]["breaks"]) == ("shop", alone.breaks_.tolist())


def test_weights_gaps_and_blank_keys(run, sales):
    sales = sales.assign(shop=sales.shop.map({3: "north", 12: "NA", 100: "", 7: "gone"}))
    sales = sales.assign(weight=np.arange(202) % 5 + 0.5)
    sales.loc[(sales.shop == "gone") | (sales.index % 9 == 0), "spend"] = np.nan
    sales.to_csv("sales.csv", index=False)
    run(
        "fit sales.csv --by shop -k 2 --seed 0 --weights weight --missing drop",
        "--model m.npz -o o.csv",
    )
    models = kf.load_many("m.npz")
    assert models.keys() == {"", "NA", "north"}
    assert (pd.read_csv("o.csv").cluster.isna() == sales.spend.isna()).all()
    for shop, rows in sales.dropna().groupby("shop"):
        alone = kf.KMeans(2, random_state=0).fit(rows[COLUMNS], sample_weight=rows.weight)
        assert models[shop].inertia_ == alone.inertia_


def test_an_unknown_group_gets_no_cluster(run, sales):
    run("fit sales.csv --by shop -k 2 --model m.npz")
    new = sales[sales.shop != 3].replace({"shop": {7: 8}}).rename(columns={"shop": "store"})
    new.to_csv("new.csv", index=False)
    assert "the model needs column 'shop'" in run("predict m.npz new.csv", status=1)
    # Shop 3 has the lowest costs. Leaving it out must not look like drift.
    labelled = pd.read_csv(io.StringIO(run("predict m.npz new.csv --by store --max-drift 1.001")))
    assert (labelled.cluster.isna() == (labelled.store == 8)).all()
    new.assign(spend=new.spend * 10).to_csv("new.csv", index=False)
    assert "--max-drift" in run("predict m.npz new.csv --by store --max-drift 2", status=1)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("fit sales.csv --by shop -k auto", 2, "single -k"),
        ("fit sales.csv --by shop --init one.npz", 2, "model as --init"),
        ("fit sales.csv --by town -k 2", 2, "--by names 'town'"),
        ("fit sales.csv --by shop --weights shop -k 2", 2, "different columns"),
        ("predict one.npz sales.csv --by shop", 2, "fitted with it"),
        ("export m.npz --table t", 1, "model for each group"),
    ],
)
def test_refusals(run, sales, command, status, message):
    run("fit sales.csv -k 2 --model one.npz")
    run("fit sales.csv --by shop -k 2 --model m.npz")
    assert message in run(command, status=status)


@pytest.mark.parametrize(
    "damage",
    [
        lambda header: header["groups"].pop(),
        lambda header: header["groups"][0].update(k=10**12),
        lambda header: header["groups"][0].update(k=-1),
        lambda header: header["groups"][0].update(key=header["groups"][1]["key"]),
        lambda header: header.update(by=None),
    ],
)
def test_a_damaged_file_is_refused(run, sales, damage):
    run("fit sales.csv --by shop -k 2 --model m.npz")
    with np.load("m.npz") as file:
        members = dict(file)
    damage(header := json.loads(members["header"].item()))
    np.savez("m.npz", **members | {"header": np.array(json.dumps(header).encode())})
    with pytest.raises(kf.FileFormatError, match="damaged"):
        kf.load_many("m.npz")
