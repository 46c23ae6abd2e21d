cimport cython

from apportion.allocator.core.books.agent cimport Agent

@cython.locals(
    turns=double, wound=double, count=Py_ssize_t, index=Py_ssize_t, agent=Agent, angles=double[::1],
    whole_turns=cython.longlong, order=cython.longlong[::1],
)
cpdef list shuffled(list agents, str salt)

@cython.locals(
    index=Py_ssize_t, bucket=Py_ssize_t, place=Py_ssize_t, starts=cython.longlong[::1],
    ends=cython.longlong[::1], order=cython.longlong[::1],
)
cdef long long[::1] _sorted_indices(double[::1] fractions, Py_ssize_t count)
