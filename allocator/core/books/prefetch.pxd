# Inline only: this module is not compiled by itself.

from cpython.list cimport PyList_GET_ITEM

from apportion.allocator.core.books.agent cimport Agent

cdef extern from *:
    """
    #define prefetch(address) __builtin_prefetch(address)
    #define prefetch_once(address) __builtin_prefetch(address, 0, 0)
    #define keys_of(dictionary) ((char *) ((PyDictObject *) (dictionary))->ma_keys)
    """
    void prefetch(const void *address) noexcept
    void prefetch_once(const void *address) noexcept
    char *keys_of(void *dictionary) noexcept


# Each step loads what the one before has made it cheap to find. Casts touch no reference counts.
cdef inline void agents_after(list agents, Py_ssize_t index, bint amounts) noexcept:
    cdef char *agent
    if index + 12 < len(agents):
        agent = <char *> PyList_GET_ITEM(agents, index + 12)
        prefetch_once(agent)
        prefetch_once(agent + 64)
        prefetch_once(agent + 112)
        agent = <char *> PyList_GET_ITEM(agents, index + 8)
        prefetch(<void *> (<Agent> <void *> agent).info)
        prefetch(<void *> (<Agent> <void *> agent).free)
        prefetch(<char *> <void *> (<Agent> <void *> agent).free + 48)
        prefetch(<void *> (<Agent> <void *> agent).filters)
        agent = <char *> PyList_GET_ITEM(agents, index + 4)
        prefetch(<void *> (<Agent> <void *> agent).free._footprint)
        prefetch(<char *> <void *> (<Agent> <void *> agent).free._footprint + 64)
        if amounts:
            prefetch(<void *> (<Agent> <void *> agent).free.plain)
            agent = <char *> PyList_GET_ITEM(agents, index + 2)
            prefetch(keys_of(<void *> (<Agent> <void *> agent).free.plain))
            prefetch(keys_of(<void *> (<Agent> <void *> agent).free.plain) + 64)
