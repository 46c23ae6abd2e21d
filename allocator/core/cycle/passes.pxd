cimport cython
cimport apportion.allocator.core.books.prefetch as prefetch

from apportion.allocator.core.books.agent cimport Agent
from apportion.allocator.core.books.agents cimport Agents
from apportion.allocator.core.books.contenders cimport Contenders
from apportion.allocator.core.cycle.batch cimport Batch
from apportion.allocator.core.cycle.judge cimport judge, judge_quota
from apportion.allocator.core.cycle.shortlist cimport Shortlist, Shortlists
from apportion.allocator.core.quota.ledger cimport Account, Ledger
from apportion.allocator.core.roles.claimant cimport Claimant
from apportion.allocator.core.roles.tree cimport RoleTree
from apportion.allocator.core.sorter.sorter cimport Sorter
from apportion.proto.resources.footprint cimport Footprint
from apportion.proto.resources.resources cimport Resources

@cython.final
cdef class Pass:
    cdef Agents _agents
    cdef Contenders _contenders
    cdef Ledger _ledger
    cdef RoleTree _tree
    cdef Batch _batch
    cdef Shortlists _shortlists
    cdef bint _first, _asked_quota
    cdef object _serve_queue
    cdef list _resting, _hopeless, _exhausted
    cdef dict _granted

    @cython.locals(agent=Agent, sorter=Sorter, index=Py_ssize_t)
    cpdef void run(self, list agents, str salt)
    @cython.locals(turn=int)
    cdef void _visit(self, Agent agent)
    @cython.locals(
        free=Resources, order=Sorter, narrower=Sorter, refusals=Py_ssize_t, shortlist=Shortlist,
        shortlists=Shortlists, claimant=Claimant,
    )
    cdef Claimant _round(self, Agent agent, int turn)
    @cython.locals(account=Account, limit=Account)
    cdef _consider(self, Claimant claimant, Agent agent, Resources free)
    @cython.locals(claimant=Claimant, sorter=Sorter)
    cdef void _reorder(self, Agent agent)
    cdef bint _is_worth_a_round(self, Resources free)
    cdef void _file(self, Agent agent)
    cdef Shortlists _new_shortlists(self)
    cdef bint _admits(self, Claimant queue)
    cdef Account _limit_reached(self, Claimant claimant, Account account)
    cdef bint _is_exhausted(self, Claimant claimant, Account account, object verdict)
    @cython.locals(footprint=Footprint, account=Account, bounds=dict)
    cdef bint _is_hopeless(self, Claimant claimant, Resources free, object refusal)
    cdef bint _has_only_plain(self, Claimant claimant)
