"""One kind of resource with its amount: what the spellings read and write."""

from apportion.proto.resources.kinds import Kind
from apportion.proto.resources.ranges import Ranges

Amount = int | Ranges | frozenset[str]
Entry = tuple[Kind, Amount]
