"""An exported graph, run in onnxruntime, gives the labels that `predict` gives."""

import numpy as np
import onnx
import onnxruntime
import pytest

import exported
import kmeans_fast as kf

TYPES = {"tensor(double)": np.float64, "tensor(float)": np.float32, "tensor(bool)": bool}


def run_graph(model, columns):
    onnx.checker.check_model(graph := model.to_onnx(), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    inputs = {
        one.name: np.array(list(columns[one.name]), TYPES[one.type])
        if one.type in TYPES
        else columns[one.name].astype("string").to_numpy(object, na_value="")
        for one in session.get_inputs()
    }
    return session.run(["cluster", "distance"], inputs)


@pytest.mark.parametrize("name", exported.CASES)
def test_labels_and_distances(name):
    model, rows = exported.case(name)
    grouped = rows["grouped"].str.replace(".", "").str.replace(",", ".").astype(float)
    exported.assert_like_predict(model, rows, *run_graph(model, rows.assign(grouped=grouped)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_array_is_one_input_of_its_own_type(dtype):
    X = np.random.default_rng(0).normal(size=(200, 5)).astype(dtype)
    model = kf.KMeans(7, standardize=True).fit(X)
    exported.assert_like_predict(model, X.astype("f8"), *run_graph(model, {"X": X}))


def test_a_missing_value_without_a_mean_gives_no_cluster():
    model, rows = exported.case("numbers")
    clusters, distances = run_graph(model, rows := exported.with_gaps(rows))
    lacking = rows[exported.NUMBERS].isna().any(axis=1).tolist()
    assert (clusters == -1).tolist() == np.isnan(distances).tolist() == lacking
