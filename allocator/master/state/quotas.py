"""Changing and storing quota and weights. A large change is made in steps, and still whole across a crash."""

from collections.abc import Sequence

from apportion.allocator.master.slices import Slices, chunks, finish
from apportion.allocator.master.state.context import Context
from apportion.allocator.master.state.intents import intending, unfinished
from apportion.allocator.master.stored import Stored, StoredQuotaChange, StoredWeight, StoredWeightChange
from apportion.proto.messages.operators import Quota
from apportion.proto.resources.amounts import to_values

_AT_ONCE = 500


class Quotas:
    def __init__(self, context: Context) -> None:
        self.locked = False
        """From the checking of a change until it has been made."""
        self._context = context

    def change(self, quotas: list[Quota]) -> Slices[None]:
        """They must have been checked."""
        if len(quotas) <= _AT_ONCE:
            self._set(quotas)
            return
        # Guarantees fall from the leaves up and then rise from the top down, so that they nest at every step.
        top_down = sorted(quotas, key=lambda quota: quota.role.count("/"))
        with intending(self._context, "quota-change", StoredQuotaChange(quotas)):
            yield
            for some in chunks(top_down[::-1], _AT_ONCE):
                if lowered := list(filter(None, map(self._lowered, some))):
                    self._context.allocator.set_quotas(lowered)
                yield
            for some in chunks(top_down, _AT_ONCE):
                self._set(some)
                yield

    def reweigh(self, weights: dict[str, float]) -> Slices[bool]:
        """Returns whether the weight of a role in use has changed."""
        allocator, matters = self._context.allocator, False
        with intending(self._context, "weight-change", StoredWeightChange(weights)):
            for role, weight in weights.items():
                matters = matters or (weight != allocator.weight(role) and allocator.role_in_use(role))
                allocator.set_weight(role, weight)
                self._context.store(f"weight/{role}", StoredWeight(weight))
                yield
        return matters

    def restore(self, stored: Stored) -> None:
        for role, record in stored.table("weight", StoredWeight):
            self._context.allocator.set_weight(role, record.weight)
        for reweighing in unfinished(self._context, stored, "weight-change", StoredWeightChange):
            finish(self.reweigh(reweighing.weights))
        quotas = dict(stored.table("quota", Quota))
        for change in unfinished(self._context, stored, "quota-change", StoredQuotaChange):
            quotas |= {quota.role: quota for quota in change.quotas}
            self._save(change.quotas)
        if quotas:
            self._context.allocator.set_quotas(list(quotas.values()))

    def save_all(self) -> None:
        for role, weight in self._context.allocator.weights().items():
            self._context.store(f"weight/{role}", StoredWeight(weight))
        self._save(self._context.allocator.quotas())

    def _lowered(self, quota: Quota) -> Quota | None:
        """With only what is guaranteed both before and after. None if that is all there was before."""
        before = to_values(self._context.allocator.guarantees_and_limits().get(quota.role, ({}, {}))[0])
        kept = {name: min(value, quota.guarantees.get(name, 0)) for name, value in before.items()}
        return None if kept == before else Quota(quota.role, kept, quota.limits)

    def _set(self, quotas: Sequence[Quota]) -> None:
        self._context.allocator.set_quotas(quotas)
        self._save(quotas)

    def _save(self, quotas: Sequence[Quota]) -> None:
        for quota in quotas:
            self._context.store(f"quota/{quota.role}", quota if quota.guarantees or quota.limits else None)
