cimport cython
cimport apportion.allocator.core.books.prefetch as prefetch

from apportion.allocator.core.books.agent cimport Agent
from apportion.allocator.core.books.agents cimport Agents
from apportion.allocator.core.books.contenders cimport Contenders
from apportion.allocator.core.cycle.batch cimport Batch
from apportion.allocator.core.cycle.candidates cimport Candidates
from apportion.allocator.core.cycle.hopeless cimport is_hopeless, limit_reached
from apportion.allocator.core.cycle.judge cimport judge, judge_quota
from apportion.allocator.core.quota.ledger cimport Account, Ledger
from apportion.allocator.core.roles.claimant cimport Claimant
from apportion.allocator.core.sorter.sorter cimport Sorter
from apportion.proto.resources.resources cimport Resources


@cython.final
cdef class Pass:
    cdef Agents _agents
    cdef Contenders _contenders
    cdef Ledger _ledger
    cdef Candidates _candidates
    cdef Batch _batch
    cdef bint _first, _asked_quota
    cdef object _serve_queue
    cdef list _resting, _uncharged, _hopeless

    cpdef Py_ssize_t run(self, list agents, str salt, strides) except -1
    @cython.locals(agent=Agent, sorter=Sorter, index=Py_ssize_t)
    cdef Py_ssize_t _stride(self, list agents, Py_ssize_t start, Py_ssize_t stop) except -1
    @cython.locals(turn=int)
    cdef int _visit(self, Agent agent) except -1
    @cython.locals(candidates=Candidates, free=Resources, claimant=Claimant)
    cdef Claimant _round(self, Agent agent, int turn)
    @cython.locals(account=Account, limit=Account)
    cdef _consider(self, Claimant claimant, Agent agent, Resources free)
    @cython.locals(claimant=Claimant)
    cdef void _reorder(self, Agent agent)
    cdef bint _is_worth_asking(self, Resources free)
    cdef void _close_or_reopen(self, Agent agent)
    cdef bint _admits(self, Claimant queue)
