cimport cython
cimport apportion.allocator.core.books.prefetch as prefetch

from apportion.allocator.core.books.agent cimport Agent
from apportion.allocator.core.books.agents cimport Agents
from apportion.allocator.core.books.contenders cimport Contenders
from apportion.allocator.core.quota.ledger cimport Ledger
from apportion.allocator.core.roles.claimant cimport Claimant
from apportion.allocator.core.roles.tree cimport RoleTree
from apportion.proto.resources.footprint cimport Footprint
from apportion.proto.resources.resources cimport Resources


@cython.final
cdef class Holdings:
    cdef readonly object next_offer_id
    cdef readonly long long offer_count
    cdef Agents _agents
    cdef RoleTree _tree
    cdef Ledger _ledger
    cdef Contenders _contenders

    cpdef new_offer_id(self)
    cpdef open_offer(self, Claimant claimant, Agent agent, Resources resources, object made_at)
    cdef void extend_offer(self, Claimant claimant, Agent agent, object offer, Resources resources)
    @cython.locals(agents=list, index=Py_ssize_t, agent=Agent, resources=Resources, before=Resources, size=Resources)
    cpdef void recover(self, Claimant claimant, object offers, bint declined)
    cpdef void launch(self, Claimant claimant, Agent agent, Resources resources)
    cpdef void start_using(self, Claimant claimant, Agent agent, Resources resources, int count)
    cpdef void stop_using(self, Claimant claimant, Agent agent, Resources resources)
    cpdef void set_total(self, Agent agent, Resources total)
    cpdef void convert(self, Agent agent, Resources consumed, Resources converted)
    cdef void _count_free(self, Agent agent, Resources before)
    cdef void _count_total(self, Resources total, int sign)
    cdef int _lend(self, Claimant claimant, Agent agent, Resources resources) except -1
    cdef void _count_use(self, Claimant claimant, Agent agent, Resources before, Resources resources, int sign, int count)
    @cython.locals(footprint=Footprint)
    cdef int _consume(self, Claimant claimant, Agent agent, Resources before, Resources resources, int sign) except -1
    cdef void _after_release(self, Claimant claimant)
