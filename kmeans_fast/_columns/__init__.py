"""Describes a table's columns and turns them into numbers, for data frames and the command alike.

A fit takes four steps. `choosing` decides from the first cells what each column is, `encoding`
writes the cells into a matrix, `screening` stops at values that would spoil the clusters, and
`learning` finds the logarithms and the means. The result is a `Description`, which the model keeps.
"""
