cimport cython

from apportion.allocator.core.books.agents cimport Agents
from apportion.allocator.core.quota.ledger cimport Account
from apportion.allocator.core.roles.claimant cimport Claimant
from apportion.allocator.core.roles.demands cimport Demands, Minimum
from apportion.allocator.core.roles.tree cimport Holder
from apportion.allocator.core.sorter.sorter cimport Sorter
from apportion.proto.resources.resources cimport Resources


@cython.final
cdef class Contenders:
    cdef readonly Sorter sorter, queue_sorter
    cdef readonly dict by_demands
    cdef readonly Minimum minimum
    cdef dict _own_minimums, _at_limit
    cdef Agents _agents
    cdef long long _rounds

    cpdef void subscribe(self, Claimant claimant, Demands demands)
    cpdef void unsubscribe(self, Claimant claimant)
    cpdef void set_wanting(self, Claimant claimant, bint wanting)
    cdef long long new_round(self)
    cpdef void outdate(self, Holder holder)
    @cython.locals(minimum=Minimum)
    cpdef bint meets_any_minimum(self, Resources free)
    @cython.locals(minimum=Minimum)
    cdef bint any_minimum_within(self, dict bounds)
    cdef void set_aside(self, Claimant claimant, Account limit_of)
    cdef void bring_back(self, Claimant claimant)
    cpdef void release(self, Account account)
    cdef void _release_from(self, str role)
    cdef void _count_minimum(self, Minimum minimum, int step)
