/* This file holds the arithmetic of exact sums. The includer supplies exact_fma and vd: a double,
 * or a vector. */
#pragma once

/* `split_off` removes from a value the part that lies on a splitter's grid, and returns that
 * part. */
INLINE vd split_off(vd *value, double splitter) {
    vd part = (*value + splitter) - splitter;
    *value -= part;
    return part;
}

/* `double_double` is an unevaluated sum of two doubles, good to about 106 bits. */
typedef struct {
    vd high, low;
} double_double;

/* `add_exactly` is Knuth's two-sum. */
INLINE double_double add_exactly(double_double sum, vd value) {
    vd high = sum.high + value, carried = high - sum.high;
    double_double result = {high, sum.low + ((sum.high - (high - carried)) + (value - carried))};
    return result;
}

/* `add_bins` returns the sum of a column's bins, which lie `width` apart. */
INLINE double_double add_bins(const double *column, int64_t bins, int64_t width) {
    double_double sum = {dload(column), dall(0)};
    for (int64_t bin = 1; bin < bins; bin++)
        sum = add_exactly(sum, dload(column + bin * width));
    double_double leading = {sum.high, dall(0)};
    return add_exactly(leading, sum.low);
}

INLINE vd quotient_of(double_double sum, double_double weight) {
    vd quotient = sum.high / weight.high;
    vd remainder = exact_fma(-quotient, weight.high, sum.high) + (sum.low - quotient * weight.low);
    return quotient + remainder / weight.high;
}
