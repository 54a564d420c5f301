"""A small table for the tests of the command, and ways to change and read it."""

import csv
import sys

import numpy as np

import kmeans_fast as kf
import reference

X = np.round(reference.blobs(60, 3, 3), 2)
NAMES = ["height", "Größe (m)", "z"]
ROWS = [["CustomerID", "city", *NAMES]] + [
    [f"{i + 1:04}", "Málaga" if i % 2 else "Oslo", *map(str, row)]
    for i, row in enumerate(X.tolist())
]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)
BODY = CLEAN.partition("\n")[2]
EXPECTED = kf.KMeans(3, random_state=0).fit(X)
COMMAND = [sys.executable, "-m", "kmeans_fast"]


def write(content, name="other.csv"):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def edited(row, column, cell, delimiter=","):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = cell
    return "".join(delimiter.join(cells) + "\n" for cells in rows)


def read_rows(name, **options):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **options))
