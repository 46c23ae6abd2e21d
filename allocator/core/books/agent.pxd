cimport cython

from apportion.allocator.core.roles.claimant cimport Claimant
from apportion.proto.resources.footprint cimport Footprint
from apportion.proto.resources.resources cimport Resources

cdef dict _remainders
cdef Py_ssize_t _FEW_KINDS


@cython.final
@cython.no_gc
cdef class Agent:
    # What a cycle reads comes first, to share a cache line.
    cdef readonly double lot
    cdef public bint eligible, active
    cdef readonly Resources free, unheld, shared
    cdef Resources _withheld
    cdef public object info
    cdef readonly str id
    cdef readonly dict filters
    cdef object _latest
    cdef tuple _earlier
    cdef readonly bint has_gpus, overcommitted
    cdef bint _odd
    cdef Resources _idle
    cdef readonly Resources total
    cdef readonly dict uses
    cdef dict _copies
    cdef readonly long long filters_from

    @cython.locals(footprint=Footprint)
    cpdef void set_total(self, Resources total)
    cdef void convert(self, Resources consumed, Resources converted)
    cpdef tuple offers(self)
    cdef offer_since(self, object first_id, Claimant claimant)
    cdef int add_offer(self, object offer) except -1
    cdef int lend(self, Resources part) except -1
    cdef void take_back(self, object offer)
    cdef void start_using(self, Claimant claimant, Resources resources)
    cdef void stop_using(self, Claimant claimant, Resources resources)
    cpdef void add_filter(self, Claimant claimant, Resources declined)
    cpdef bint is_filtered(self, Claimant claimant, Resources offer)
    @cython.locals(claimant=Claimant, filters=dict)
    cdef void mark_filtering(self, Resources free, long long round_number)
    cdef void _recount(self)
    cdef bint _has_offers(self)
    cdef void _give_back(self, Resources resources)
    @cython.locals(unheld=Resources)
    cdef void _subtract_offers(self)
    @cython.locals(free=Resources)
    cdef int _set_unheld(self, Resources unheld) except -1


cdef Resources _remainder(Resources whole, Resources part)
cdef list _listed(object declined)
