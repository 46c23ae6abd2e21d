cimport cython

from apportion.allocator.core.books.contenders cimport Contenders
from apportion.allocator.core.quota.ledger cimport Account, Ledger
from apportion.allocator.core.roles.claimant cimport Claimant
from apportion.proto.resources.footprint cimport Footprint
from apportion.proto.resources.resources cimport Resources

cpdef Account limit_reached(Claimant claimant, Account account, Ledger ledger)
cpdef bint is_hopeless(Claimant claimant, Account account, Ledger ledger, object verdict)

@cython.locals(footprint=Footprint, bounds=dict)
cpdef bint is_hopeless_for(Claimant claimant, Account account, Resources free, object refusal, bint first_pass)

@cython.locals(footprint=Footprint)
cpdef Account subtree_at_limit(Account account, Resources free, Contenders contenders)

cdef dict _without_absent(dict bounds, Resources free)
cdef bint _has_only_plain(Claimant claimant, Ledger ledger)
