cimport cython

from apportion.allocator.core.books.agent cimport Agent
from apportion.allocator.core.quota.ledger cimport Account
from apportion.allocator.core.roles.claimant cimport Claimant
from apportion.allocator.core.roles.demands cimport Demands
from apportion.proto.resources.footprint cimport Footprint
from apportion.proto.resources.resources cimport Resources, bundle

cpdef judge_agent(Demands demands, Agent agent)

@cython.locals(demands=Demands, offer=Resources)
cpdef judge(Claimant claimant, Agent agent, Resources free)

@cython.locals(offer=Resources)
cpdef judge_quota(Claimant claimant, Agent agent, Resources usable, Account account, bint first_pass)

@cython.locals(footprint=Footprint, ours=bint)
cpdef Resources usable_part(Demands demands, str role, Resources resources)
cpdef barrier(Demands demands, str role, object kind)

@cython.locals(plain=dict, others=dict)
cpdef Resources cut(Resources usable, dict bounds)

cdef Resources _without_inherited(Resources offer, str role)
