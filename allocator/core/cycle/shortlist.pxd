cimport cython

from apportion.allocator.core.books.agent cimport Agent
from apportion.allocator.core.books.contenders cimport Contenders
from apportion.allocator.core.cycle.judge cimport judge_agent, usable_part
from apportion.allocator.core.roles.constraints cimport attribute_of
from apportion.allocator.core.roles.demands cimport Demands
from apportion.allocator.core.roles.tree cimport RoleTree
from apportion.allocator.core.sorter.sorter cimport Sorter
from apportion.proto.resources.footprint cimport Footprint
from apportion.proto.resources.resources cimport Resources

cdef Py_ssize_t _SEATS_PER_REFUSAL


@cython.final
cdef class Shortlist:
    cdef tuple admitting, satisfied, roles
    cdef Py_ssize_t cost
    cdef Sorter sorter


@cython.final
cdef class Shortlists:
    cdef Contenders _contenders
    cdef RoleTree _tree
    cdef list _unkeyed, _attributes
    cdef dict _keyed, _admitting, _known
    cdef Py_ssize_t patience

    @cython.locals(each=Demands, footprint=Footprint, shortlist=Shortlist, admitting=tuple, satisfied=tuple)
    cdef Shortlist find(self, Agent agent, Resources free)
    cdef Sorter pay_for(self, Shortlist shortlist)
    cdef dict _members(self, Shortlist shortlist)
    cdef tuple _classes_admitting(self, Agent agent)
