cimport cython


@cython.final
cdef class Effort:
    cdef public long long visits
    cdef long long _limit


@cython.final
@cython.no_gc
cdef class Backoff:
    cdef readonly object failures, until
    cdef public object changes


@cython.final
cdef class Retries:
    cdef readonly object changes, events, early_ends, wake_at


@cython.final
cdef class Patience:
    cdef public object length
    cdef readonly dict avoided
