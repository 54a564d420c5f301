"""The summary, the profiles and the typical rows explain a model's clusters."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import kmeans_fast as kf
from kmeans_fast import plot
from segments import GROUPS, N, segments

PLANS = segments(plan=np.where(np.arange(N) % 4, np.array(["<b>", "$x$", "pro"])[GROUPS], "pro"))


def test_a_wide_summary_prints_only_what_tells_the_clusters_apart():
    X = np.random.default_rng(0).normal(size=(N, 500))
    X[np.arange(N), np.array([7, 250, 499])[GROUPS]] += [30, -30, 30] @ np.eye(3)[:, GROUPS]
    summary = kf.KMeans(3, init=X[[GROUPS.tolist().index(i) for i in range(3)]]).fit(X).summary()
    assert [traits[0].feature for traits in summary.traits] == ["x7", "x250", "x499"]
    lines = str(summary).splitlines()
    assert {"x7", "x250", "x499"} < set(lines[0].split())
    assert lines[-2].startswith("1: low x250 (-")
    assert max(map(len, lines)) < 130
    assert summary.to_frame().shape == (4, 503)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_categories_are_shown_as_shares_under_every_metric(metric):
    model = kf.KMeans(3, metric=metric, categorical="auto", standardize=True, tol=0).fit(PLANS)
    pro = PLANS["plan"] == "pro"
    expected = [*pro.groupby(model.labels_).mean(), pro.mean()]
    np.testing.assert_allclose(model.summary()["plan=pro"], expected)
    assert f"plan=pro (100% against {pro.mean():.0%})" in str(model.summary())


def test_notebooks_get_tables_in_which_text_stays_text():
    choice = kf.choose_k(PLANS, [2, 3], categorical="auto", standardize=True)
    for shown in (choice, choice.model(), choice.model().summary()):
        assert "<table>" in shown._repr_html_()
        assert "<b>" not in shown._repr_html_()
    assert "<th>plan=&lt;b&gt;</th>" in choice.model()._repr_html_()
    assert kf.KMeans(2)._repr_html_() == "<p>KMeans(n_clusters=2)</p>"


def test_profiles_draw_each_centre_against_the_mean():
    model = kf.KMeans(3, categorical="auto", standardize=True).fit(PLANS)
    ax = plot.profiles(model, Figure().subplots(), n_features=4)
    assert [label.get_text() for label in ax.get_yticklabels()][:2] == ["a", "b"]
    expected = (model.cluster_centers_[:, 0] - PLANS["a"].mean()) / PLANS["a"].std(ddof=0)
    np.testing.assert_allclose(ax.images[0].get_array()[0], [*expected, 0])
    assert plot.cluster_map(PLANS, model, Figure().subplots()).get_xlabel().startswith("principal")


@pytest.mark.parametrize("n", [1, 4, 5000])
def test_typical_rows_of_an_array(n):
    X = np.random.default_rng(0).integers(0, 30, (3000, 2))
    model = kf.KMeans(6, trim=0.1, random_state=0).fit(X)
    rows = pd.DataFrame({"cluster": model.labels_, "distance": model.nearest(X)[1][:, 0]})
    expected = (
        rows[rows.cluster >= 0].sort_values(["cluster", "distance"]).groupby("cluster").head(n)
    )
    assert model.typical(X, n)["row"].tolist() == expected.index.tolist()
