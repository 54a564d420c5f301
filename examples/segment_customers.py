"""Finds and describes segments: python segment_customers.py customers.csv COLUMN COLUMN ...

Needs pandas.
"""

import sys

import pandas as pd

import kmeans_fast as kf

if len(sys.argv) < 3:
    sys.exit(__doc__)
source, *columns = sys.argv[1:]
customers = pd.read_csv(source).dropna(subset=columns)

# Without scaling, the column with the largest numbers would decide alone.
choice = kf.choose_k(customers[columns], range(1, 13), standardize=True, random_state=0)
model = choice.model()
print(choice, model.summary(), sep="\n\n")

distances = model.nearest(customers[columns])[1][:, 0]
labelled = customers.assign(segment=model.labels_, distance=distances)
typical = labelled.sort_values(["segment", "distance"]).groupby("segment").head(2)
print("\nThe most typical customers:", typical.to_string(index=False), sep="\n")
