"""Random commands give the same offers in the allocator and in a plain, slow model of the rules."""

from collections import Counter

import pytest

from apportion.allocator.core import Allocator, Rules
from apportion.proto.durations import SECOND
from apportion.proto.resources import Resources
from apportion.proto.resources.amounts import to_values
from support.random_commands import Commands, holding_of


def strain(model):
    """How far each limit is passed, and how far the free resources fall short of the guarantees."""
    over = Counter(model.held_for_children("") - model.free_plain())
    for role in model.quotas:
        taken = model.consumption(role) + model.held_for_children(role)
        over.update({(role, name): taken[name] - most for name, most in model.bound(role, "limits").items()})
    return +over


def check_books(real, model):
    real.audit()
    assert real.filter_count() == len(model.filters)
    assert real.offer_count() == len(model.offers)
    for agent, total in model.totals.items():
        assert real.total_of(agent) == total
        assert real.free_on(agent) == model.free(agent)
        assert real.used_on(agent) == Resources.total(t.resources for t in model.tasks if t.agent == agent)


def check_views(real, model):
    for view in real.roles():
        assert view.consumed == to_values(+model.consumption(view.role))
    order = model.order()
    for name in model.specs:
        for role in real.why(name).roles:
            assert role.place == (order.index((name, role.role)) + 1 if (name, role.role) in order else None)
            assert role.available + sum(obstacle.agents for obstacle in role.obstacles) == len(model.totals)
            assert role.available >= 0


def check_cycle(model, before, made, expected):
    assert Counter(map(holding_of, made)) == Counter(expected)
    assert strain(model) <= before, "an offer passed a limit or ate into a guarantee"


def check_why_foretells_a_cycle(commands):
    real, model = commands.real, commands.model
    explained = {(name, role.role): role for name in model.specs for role in real.why(name).roles}
    before = strain(model)
    real.trigger()
    made = commands.settle()
    commands.triggered.clear()
    check_cycle(model, before, made, model.cycle(model.totals))
    got = Counter((offer.framework_id, offer.role) for offer in made)
    assert all(got[claimant] <= role.available for claimant, role in explained.items())
    assert bool(made) == any(role.available for role in explained.values())


def play(seed, steps, everything=False):
    excluded = frozenset(["gpus"] if seed % 3 == 0 else [])
    allocator = Allocator(Rules(order="id", fair_sharing_excluded=excluded), now=seed * SECOND // 4)
    commands = Commands(seed, allocator, everything)
    real, model, offers = commands.real, commands.model, 0
    for _ in range(steps):
        commands.play_one()
        if commands.chance(0.2):
            continue  # Triggers pile up.
        if commands.chance(0.1):
            check_views(real, model)
            check_why_foretells_a_cycle(commands)
        triggered, commands.triggered = commands.triggered, set()
        assert real.triggered == bool(triggered)
        before = strain(model)
        check_cycle(
            model, before, commands.settle(), model.cycle(model.totals if None in triggered else triggered)
        )
        if commands.chance(0.3):
            seconds = commands.pick([0.25, 1, 1, 2.5])
            made = commands.advance(seconds)
            check_cycle(model, before, made, model.advance(seconds))
            offers += len(made)
        check_books(real, model)
    return offers


@pytest.mark.parametrize("first_seed", range(0, 15, 3))
def test_the_allocator_agrees_with_the_model(first_seed):
    assert sum(play(seed, steps=150) for seed in range(first_seed, first_seed + 3)) > 10


@pytest.mark.parametrize("seed", range(6))
def test_it_agrees_with_quota_reservations_gpus_and_nested_roles_together(seed):
    assert play(seed, steps=150, everything=True) > 0
