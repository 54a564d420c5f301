"""Exported SQL, run on PostgreSQL. `make test-postgres` runs these tests."""

import glob
import os
import shutil
import subprocess
import tempfile

import numpy as np
import pytest

import exported
import kmeans_fast as kf

pytestmark = pytest.mark.postgres


@pytest.fixture(scope="module")
def cursor():
    """Starts a server that listens only on a socket in its own temporary folder."""
    import psycopg

    folders = [os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")]
    pg_ctl = shutil.which("pg_ctl", path=os.pathsep.join(folders))
    assert pg_ctl, "PostgreSQL is not installed. On Debian, install the package postgresql."
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            command = [pg_ctl, "-s", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder)

        control("init", "-o", "-U test -A trust -E UTF8 --no-locale --no-sync")
        control("start", "-l", f"{folder}/log", "-o", f"-c listen_addresses= -k {folder}")
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres") as connection:
                connection.autocommit = True
                yield connection.cursor()
        finally:
            control("stop", "-m", "immediate")


def fill(cursor, rows):
    exported.fill(cursor, rows, "%s", "DOUBLE PRECISION[]", list)


@pytest.mark.parametrize("name", exported.CASES)
def test_labels_and_distances(cursor, name):
    model, rows = exported.case(name)
    fill(cursor, rows)
    exported.assert_sql_like_predict(cursor, "postgres", model, rows)


def test_null_and_nan_give_no_cluster(cursor):
    model, rows = exported.case("numbers")
    fill(cursor, rows)
    cursor.execute(f"UPDATE {exported.quoted(exported.TABLE)} SET far = 'NaN' WHERE row = 1")
    cursor.execute(f"UPDATE {exported.quoted(exported.TABLE)} SET age = NULL WHERE row = 2")
    found = exported.labelled(cursor, model.to_sql(("public", exported.TABLE), "postgres"))
    assert found["row"][found["cluster"].isna()].tolist() == [1, 2]


def test_embeddings_of_a_usual_size(cursor):
    rows = exported.table(300, 0).assign(vector=list(np.random.default_rng(0).random((300, 384))))
    fill(cursor, rows)
    model = kf.KMeans(50, metric="cosine", random_state=0).fit(rows)
    exported.assert_sql_like_predict(cursor, "postgres", model, rows)
