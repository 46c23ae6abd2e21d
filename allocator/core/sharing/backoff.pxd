cimport cython


@cython.final
cdef class Effort:
    cdef public long long visits
    cdef long long _limit

    cpdef void renew(self)


@cython.final
@cython.no_gc
cdef class Backoff:
    cdef readonly object failures, until
    cdef public object changes

    cpdef void fail(self, object changes, object now)
    cpdef void succeed(self)


@cython.final
cdef class Retries:
    cdef readonly object changes, events, early_ends, wake_at

    cpdef void note_event(self)
    cpdef void note_time(self, object now)
    cpdef void wake_by(self, object time)
    cpdef bint may_search(self, Backoff backoff, object changes, object now)


@cython.final
cdef class Patience:
    cdef public object length
    cdef readonly dict avoided

    cpdef bint avoids(self, object node, object work)
