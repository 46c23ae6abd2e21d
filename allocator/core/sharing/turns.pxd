cimport cython

from apportion.allocator.core.sharing.backoff cimport Effort
from apportion.allocator.core.sharing.nominating cimport Nominator
from apportion.allocator.core.sharing.nominations cimport Nomination, Nominations
from apportion.allocator.core.sharing.queues cimport EquivalenceClass, Queue, Unit
from apportion.allocator.core.sharing.reviewing cimport Reviewer
from apportion.allocator.core.sharing.starting cimport Starter
from apportion.allocator.core.sharing.waking cimport woke_in_vain


@cython.final
cdef class Turns:
    cdef object _allocator, _host
    cdef dict _queues
    cdef Nominations _nominations
    cdef Effort _effort
    cdef Starter _starter
    cdef Nominator _nominator
    cdef Reviewer _reviewer
    cdef bint _alone
    cdef Py_ssize_t _run_length

    @cython.locals(unit=Unit, nomination=Nomination, queue=Queue)
    cpdef bint serve_nominees(self, bint make_way)
    @cython.locals(queue=Queue)
    cpdef void serve_queues(self)
    cdef bint _try(self, Queue queue, Unit unit, bint by_length, object rival)
    cdef bint _start(self, Queue queue, Unit unit, bint by_length, object rival)


cdef object _rival(list order, Unit nominee)
@cython.locals(group=EquivalenceClass, highest=object)
cdef object _most_urgent_untried(Queue queue)
