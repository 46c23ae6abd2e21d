cimport cython

from apportion.allocator.core.sharing.backoff cimport Effort, Retries
from apportion.allocator.core.sharing.nodes cimport Nodes
from apportion.allocator.core.sharing.nominations cimport Nomination, Nominations
from apportion.allocator.core.sharing.queues cimport Queue
from apportion.allocator.core.sharing.shares cimport Shares
from apportion.allocator.core.sharing.turns cimport Turns
from apportion.allocator.core.sharing.waking cimport Waker


@cython.final
cdef class Scheduler:
    cdef readonly bint due
    cdef readonly object deadline
    cdef readonly dict queues
    cdef readonly Nominations nominations
    cdef readonly Nodes nodes
    cdef readonly Shares shares
    cdef object _allocator, _host, _reviewer, _frameworks, _version, _offers_wait_until
    cdef Effort _effort
    cdef Retries _retries
    cdef Turns _turns
    cdef Waker _waker
    cdef bint _changed, _just_offered

    @cython.locals(each=Nomination)
    cdef bint _place(self)
    @cython.locals(queue=Queue)
    cdef bint _pass(self, bint keep_for_frameworks, bint first)
    cdef bint _is_active(self)
    cdef bint _is_contested(self)
