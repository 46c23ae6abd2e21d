# Inline only: this module is not compiled by itself.

from cpython.list cimport PyList_GET_ITEM

from apportion.allocator.core.books.agent cimport Agent

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) noexcept


# Each step loads what the one before has made it cheap to find. Casts touch no reference counts.
cdef inline void agents_after(list agents, Py_ssize_t index) noexcept:
    cdef char *agent
    if index + 12 < len(agents):
        agent = <char *> PyList_GET_ITEM(agents, index + 12)
        prefetch(agent)
        prefetch(agent + 64)
        prefetch(agent + 112)
        agent = <char *> PyList_GET_ITEM(agents, index + 8)
        prefetch(<void *> (<Agent> <void *> agent).info)
        prefetch(<void *> (<Agent> <void *> agent).free)
        prefetch(<char *> <void *> (<Agent> <void *> agent).free + 48)
        prefetch(<void *> (<Agent> <void *> agent).filters)
        agent = <char *> PyList_GET_ITEM(agents, index + 4)
        prefetch(<void *> (<Agent> <void *> agent).free._footprint)
        prefetch(<char *> <void *> (<Agent> <void *> agent).free._footprint + 64)
