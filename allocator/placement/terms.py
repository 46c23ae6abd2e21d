"""Pod affinity terms, and what such a term can tell about a pod."""

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import NamedTuple

from apportion.proto.messages.pod_specs import NAMESPACE_LABEL, Pod, PodTerm, Selector
from apportion.proto.selectors import matches

Namespaces = Mapping[str, Mapping[str, str]]
"""Labels by namespace."""


class PodSet(NamedTuple):
    """The pods that a selector picks in some namespaces."""

    selector: Selector | None
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None = None

    @staticmethod
    def of(term: PodTerm, namespace: str) -> "PodSet":
        own = not term.namespaces and term.namespace_selector is None
        return PodSet(term.selector, (namespace,) if own else term.namespaces, term.namespace_selector)

    def covers(self, namespace: str, labels: Mapping[str, str], known: Namespaces) -> bool:
        if self.selector is None or not matches(self.selector, labels):
            return False
        others = self.namespace_selector
        return namespace in self.namespaces or (
            others is not None and matches(others, known.get(namespace) or {NAMESPACE_LABEL: namespace})
        )

    def anchors(self) -> list[Hashable]:
        """Labels of which each of its pods has one. None stands for a label that every pod has."""
        for requirement in self.selector or ():
            if requirement.operator == "In":
                return [(requirement.key, value) for value in dict.fromkeys(requirement.values)]
        return [None]


class Term(NamedTuple):
    """A term of affinity or anti-affinity, with its namespaces resolved."""

    pods: PodSet
    topology_key: str
    attracts: bool
    weight: int
    """0 if it is required."""
    repeats: int
    """How often the pod states it."""

    @property
    def ties(self) -> bool:
        """Whether it is required affinity."""
        return self.attracts and not self.weight

    @property
    def bars(self) -> bool:
        """Whether it is required anti-affinity."""
        return not (self.attracts or self.weight)


class Traits(NamedTuple):
    """All of a placed pod that matters to affinity and spread."""

    namespace: str
    labels: tuple[tuple[str, str], ...]
    terms: tuple[Term, ...]
    terminating: bool = False

    @staticmethod
    def of(pod: Pod) -> "Traits":
        return _traits(pod.namespace, tuple(pod.labels.items()), pod.affinity, pod.anti_affinity)


@lru_cache(maxsize=256)  # Pods of many sizes mostly share their traits.
def _traits(
    namespace: str,
    labels: tuple[tuple[str, str], ...],
    affinity: tuple[PodTerm, ...],
    anti_affinity: tuple[PodTerm, ...],
) -> Traits:
    if not (affinity or anti_affinity):
        return Traits(namespace, labels, ())
    stated = Counter(
        (PodSet.of(term, namespace), term.topology_key, attracts, term.weight)
        for attracts, terms in ((True, affinity), (False, anti_affinity))
        for term in terms
    )
    return Traits(namespace, labels, tuple(Term(*term, repeats) for term, repeats in stated.items()))
