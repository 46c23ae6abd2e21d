cimport cython

from apportion.allocator.core.books.agent cimport Agent
from apportion.allocator.core.books.contenders cimport Contenders
from apportion.allocator.core.cycle.hopeless cimport is_hopeless_for, subtree_at_limit
from apportion.allocator.core.cycle.shortlist cimport Shortlist, Shortlists
from apportion.allocator.core.quota.ledger cimport Account, Ledger
from apportion.allocator.core.roles.claimant cimport Claimant
from apportion.allocator.core.roles.tree cimport Holder, RoleTree
from apportion.allocator.core.sorter.sorter cimport Sorter
from apportion.proto.resources.resources cimport Resources

cdef int _FILTERS_ONE_BY_ONE, _FEW_CLASSES


@cython.final
cdef class Candidates:
    cdef Contenders _contenders
    cdef Ledger _ledger
    cdef RoleTree _tree
    cdef Shortlists _shortlists
    cdef list _hopeless
    cdef Sorter _order
    cdef Shortlist _shortlist
    cdef bint _first_pass
    cdef long long _round, _refusals, _filters
    cdef int _turn

    @cython.locals(sorter=Sorter, claimant=Claimant)
    cdef Claimant first(self, Agent agent, int turn)
    cdef Claimant next(self)
    cdef Claimant after_grant(self, Claimant claimant, Agent agent, Resources free)
    @cython.locals(narrower=Sorter, account=Account)
    cdef Claimant after_refusal(self, Claimant claimant, Agent agent, Resources free, object refusal)
    cdef Claimant _switch(self, Sorter order, Agent agent)
    cdef Sorter _narrower(self, Agent agent, Resources free)
    @cython.locals(candidate=Claimant)
    cdef Claimant _from(self, Holder claimant)
