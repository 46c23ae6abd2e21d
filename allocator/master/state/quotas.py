"""Changing and storing quota. A large change is made in steps, and still whole across a crash."""

from collections.abc import Sequence

from apportion.allocator.master.slices import Slices, chunks
from apportion.allocator.master.state.context import Context
from apportion.allocator.master.stored import Stored, StoredQuotaChange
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
        self._context.store("quota-change", StoredQuotaChange(quotas))
        yield
        # Guarantees fall from the leaves up and then rise from the top down, so that they nest at every step.
        top_down = sorted(quotas, key=lambda quota: quota.role.count("/"))
        for some in chunks(top_down[::-1], _AT_ONCE):
            if lowered := list(filter(None, map(self._lowered, some))):
                self._context.allocator.set_quotas(lowered)
            yield
        for some in chunks(top_down, _AT_ONCE):
            self._set(some)
            yield
        self._context.store("quota-change", None)

    def restore(self, stored: Stored) -> None:
        quotas = dict(stored.table("quota", Quota))
        if unfinished := stored.get("quota-change", StoredQuotaChange):
            quotas |= {quota.role: quota for quota in unfinished.quotas}
            self._save(unfinished.quotas)
            self._context.store("quota-change", None)
        if quotas:
            self._context.allocator.set_quotas(list(quotas.values()))

    def save_all(self) -> None:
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
