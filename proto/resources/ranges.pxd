cimport cython


@cython.locals(blocks=list, start=Py_ssize_t, stop=Py_ssize_t)
cdef list _in_blocks(tuple edges)
@cython.locals(low=Py_ssize_t, high=Py_ssize_t, painted=list)
cdef tuple _paint(tuple edges, tuple brush, bint inside)
cdef tuple _joined(tuple left, tuple right)
cdef _reaching(object blocks, object low, object high)
