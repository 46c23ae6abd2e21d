cimport cython

from apportion.allocator.core.roles.demands cimport Demands
from apportion.allocator.core.roles.tally cimport Tally
from apportion.allocator.core.roles.tree cimport Holder
from apportion.proto.resources.footprint cimport Footprint
from apportion.proto.resources.resources cimport Resources


@cython.final
@cython.no_gc
cdef class OfferIndex:
    cdef dict _by_id
    cdef tuple _unindexed

    cdef void add(self, list offers)
    cpdef dict by_id(self)


@cython.final
cdef class Claimant(Holder):
    cdef public Demands demands
    cdef public bint subscribed, wanting, set_aside, declined_size
    cdef readonly bint is_queue
    cdef public long long done_in_round
    cdef readonly long long offer_count
    cdef readonly str role
    cdef readonly list unfiled
    cdef OfferIndex _offers
    cdef Tally _restricted
    cdef readonly dict agent_ids
    cdef public object last_offer
    cdef readonly Resources nominated
    cdef Resources _last_task

    cdef int add_offer(self, object offer) except -1
    @cython.locals(offers=list)
    cpdef list file_offers(self)
    cdef void remove_offer(self, object offer)
    @cython.locals(footprint=Footprint)
    cdef void count_restricted(self, object agent, Resources resources, int sign)
    cdef void note_use(self, object agent_id, bint still_there)
    cdef void note_launch(self, Resources task)
    cpdef Resources size(self)
    cpdef bint is_idle(self)
