cimport cython

from apportion.allocator.core.sharing.backoff cimport Backoff, Patience


@cython.final
cdef class Unit:
    cdef readonly object serial, pods, runtime
    cdef public EquivalenceClass group
    cdef public bint queued

    cpdef tuple rank(self, bint by_length=*)
    cpdef bint is_ahead_of(self, Unit other)


@cython.final
cdef class EquivalenceClass:
    cdef readonly object request, priority, claimant, shapes, smallest, needs, wants
    cdef readonly Patience patience
    cdef readonly Backoff nominating, preempting
    cdef readonly bint preempts, has_claims, single
    cdef public object woken_by, shortfalls, problem
    cdef public bint has_hosts, tried, awake, passed_over, refused
    cdef public Py_ssize_t count, hosts_as_of
    cdef list _by_age, _by_length

    cpdef void put(self, Unit unit)
    @cython.locals(heap=list, unit=Unit)
    cpdef Unit first(self, bint by_length=*)
    cdef bint _has(self, Unit unit)
    @cython.locals(unit=Unit)
    cpdef list run(self, bint by_length, object rival, Py_ssize_t most)
    @cython.locals(shortest=Unit)
    cpdef bint may_backfill(self)


@cython.final
cdef class Queue:
    cdef readonly object claimant
    cdef readonly dict classes, awake, parked
    cdef public bint asking
    cdef public object turn

    @cython.locals(group=EquivalenceClass, unit=Unit)
    cpdef EquivalenceClass add(self, object request, object units)
    @cython.locals(group=EquivalenceClass, unit=Unit)
    cpdef void remove(self, object units)
    @cython.locals(group=EquivalenceClass, unit=Unit)
    cpdef list in_order(self, list parked, bint by_length, Unit until)
    cpdef void park(self, EquivalenceClass group)
    cpdef void wake(self, EquivalenceClass group, object hints=*)
