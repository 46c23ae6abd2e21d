cimport cython

from apportion.allocator.core.quota.budget cimport Budget
from apportion.proto.resources.resources cimport Resources


@cython.final
cdef class Account:
    cdef readonly str role
    cdef readonly Account parent
    cdef readonly int depth
    cdef readonly dict children, budgets
    cdef readonly list binding
    cdef readonly bint limited

    @cython.locals(budget=Budget)
    cpdef dict left(self)
    @cython.locals(budget=Budget)
    cdef bint has_left(self, dict amounts)
    @cython.locals(budget=Budget)
    cpdef dict allowance(self, bint with_owed, int depth)
    @cython.locals(budget=Budget)
    cpdef bint is_owed(self, dict amounts)


@cython.final
cdef class Ledger:
    cdef readonly Account root
    cdef readonly dict accounts, quotas, reserved, nominated
    cdef readonly long long revocable
    cdef object _guarantors
    cdef list _guaranteed
    cdef dict _nearest

    @cython.locals(account=Account, above=Account)
    cpdef Account account_of(self, str role)
    @cython.locals(budget=Budget)
    cpdef bint holds_back(self, dict amounts)
    @cython.locals(budget=Budget)
    cpdef void consume(self, str role, dict amounts, int sign)
    @cython.locals(budget=Budget)
    cpdef void count_free(self, Resources before, Resources after)
    cpdef bint count_total(self, Resources total, int sign)
    cpdef bint has_reservation_for(self, str role)
    cdef void _bind(self, Account account, Account above)
