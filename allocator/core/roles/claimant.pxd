cimport cython

from apportion.allocator.core.roles.demands cimport Demands
from apportion.allocator.core.roles.tally cimport Tally
from apportion.allocator.core.roles.tree cimport Holder
from apportion.proto.resources.resources cimport Resources


@cython.final
cdef class Claimant(Holder):
    cdef public Demands demands
    cdef public bint subscribed, wanting, set_aside, declined_size
    cdef readonly bint is_queue
    cdef readonly long long offer_count
    cdef readonly str role
    cdef dict _offers
    cdef list _batch
    cdef readonly Tally plain
    cdef readonly dict agent_ids
    cdef readonly object last_offer
    cdef readonly Resources nominated
    cdef Resources _last_task

    cdef void add_offer(self, object offer_id, object offer)
    cdef void remove_offer(self, object offer)
    cdef bint add_to_batch(self, object offer)
    cdef void note_use(self, object agent_id, bint still_there)
    cdef void note_launch(self, Resources task)
    cpdef Resources size(self)
    cpdef bint is_idle(self)
