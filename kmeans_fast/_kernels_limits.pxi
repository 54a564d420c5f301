# The part of _kernels.pyx that binds prices and size limits.


def priced_labels(Matrix matrix, Centres centres, const double[::1] prices, bint random_ties):
    labels = np.empty(matrix.rows.n, np.int32)
    cdef int32_t *to = <int32_t *>address(labels)
    cdef kf_job job = matrix.job()
    with nogil:
        matrix.kernels.priced_labels(
            &job, &matrix.rows, centres.centres, &prices[0], random_ties, to
        )
    finish(&job)
    return labels


def balance(
    Matrix matrix, Centres centres, amounts, const int64_t[::1] least, const int64_t[::1] most,
    double[::1] prices, int32_t[::1] labels, double patience, bint thorough,
):
    cdef kf_balance plan = kf_balance(
        NULL, &least[0], &most[0], &prices[0], &labels[0], patience, thorough
    )
    if amounts is not None:
        plan.amounts = <const int64_t *>address(amounts)
    cdef kf_balanced outcome
    cdef kf_job job = matrix.job()
    with nogil:
        outcome = matrix.kernels.balance(&job, &matrix.rows, centres.centres, &plan)
    finish(&job)
    return None if outcome == KF_PRICES_FAR_OFF else outcome == KF_WITHIN_LIMITS
