/* Plain C serves these helpers well enough in any 128-bit instruction set. */

INLINE void compress(int32_t *to, vi values, vi mask) {
    UNROLLED(lane, LANES) {
        int32_t value = values[lane];
        memcpy(to, &value, sizeof value); /* The list may be one of floats. */
        to -= mask[lane];
    }
}

INLINE vd widen_bytes(const void *from) {
    const uint8_t *bytes = from;
    return (vd){bytes[0], bytes[1]};
}

INLINE void store_bytes(void *to, vi v) {
    UNROLLED(lane, LANES)
        ((int8_t *)to)[lane] = (int8_t)v[lane];
}

INLINE vf evens(vf a, vf b, bool last) {
    (void)last;
    return (vf){a[0], a[2], b[0], b[2]};
}
INLINE vf odds(vf a, vf b, bool last) {
    (void)last;
    return (vf){a[1], a[3], b[1], b[3]};
}

INLINE vf lookup(const float *table, vi index) {
    return (vf){table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}
INLINE vi load_word(const int32_t *from) { return *from - (vi){0}; }

INLINE void transpose(vd v[2]) {
    vd first = {v[0][0], v[1][0]};
    v[1] = (vd){v[0][1], v[1][1]};
    v[0] = first;
}
