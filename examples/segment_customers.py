"""Finds and describes segments: python segment_customers.py customers.csv COLUMN COLUMN ...

Needs pandas and the `tables` extra.
"""

import sys

import pandas as pd

import kmeans_fast as kf

if len(sys.argv) < 3:
    sys.exit(__doc__)
source, *columns = sys.argv[1:]
customers = pd.read_csv(source).dropna(subset=columns)

# Without scaling, the column with the largest numbers would decide alone.
choice = kf.choose_k(
    customers, range(1, 13), columns=columns, categorical="auto", standardize=True, random_state=0
)
model = choice.model()
print(choice, model.summary(), sep="\n\n")

typical = model.typical(customers, 2)
print("\nThe most typical customers:", typical.to_string(index=False), sep="\n")
