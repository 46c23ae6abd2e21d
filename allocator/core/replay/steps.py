"""Reading a trace, playing it line by line, and comparing its offers with those that it expects."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, reduce
from operator import or_
from typing import Any, NamedTuple

import msgspec

from apportion.allocator.core.replay.player import Player
from apportion.allocator.core.trace import ops
from apportion.proto.codec import leaf_classes
from apportion.proto.errors import Refusal
from apportion.proto.resources import NOTHING, Resources
from apportion.proto.resources.resources import decode_resources


class Step(NamedTuple):
    line: int
    op: ops.Op
    offers: list[ops.Offered]
    inverse_offers: list[ops.Asked]
    player: Player

    def has_expectation(self) -> bool:
        return self.op.offers is not None or self.op.inverse_offers is not None

    def differences(self) -> list[str]:
        """How the offers and inverse offers differ from those that the line expects, where it says."""
        return self._offer_differences() + self._inverse_differences()

    def _inverse_differences(self) -> list[str]:
        made = set(self.inverse_offers)
        expected = made if self.op.inverse_offers is None else set(self.op.inverse_offers)
        return sorted(
            f"{each.framework} on {each.agent}: "
            + (
                "expected an inverse offer, but made none"
                if each in expected
                else "an unexpected inverse offer"
            )
            for each in expected ^ made
        )

    def _offer_differences(self) -> list[str]:
        if self.op.offers is None or self.op.offers == self.offers:
            return []
        expected, made = _merged(self.op.offers), _merged(self.offers)
        return [
            "{} in role {} on {}: ".format(*key)
            + f"expected {expected.get(key) or 'nothing'}, but offered {made.get(key) or 'nothing'}"
            for key in sorted(expected.keys() | made.keys())
            if expected.get(key) != made.get(key)
        ]


def replay(
    lines: Iterable[str], source: str, warn: Callable[[str], object], keep_going: bool = False
) -> Iterator[Step]:
    """A `configure` line starts afresh. A torn last line is left out, with a warning.

    With `keep_going`, so is a line that cannot apply once the offers have differed.
    """
    player, diverged = Player(ops.Configure()), False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        place = f"{source}, line {number}"
        try:
            op = _decoder().decode(line)
            if isinstance(op, ops.Configure):
                player = Player(op)
            offers, inverse_offers = player.play(op)
        except Refusal as refusal:
            if not diverged:
                raise Refusal(f"{place}: {str(refusal)[:500]}") from None
            warn(f"{place}: skipped: {refusal}")
            continue
        except (msgspec.ValidationError, RecursionError) as error:
            raise Refusal(f"{place}: {str(error)[:500]}") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            if line.startswith("{") and not line.endswith("\n"):
                warn(f"{place}: the last line is torn, and was left out")
                return
            cause = "it is not UTF-8 text" if isinstance(error, UnicodeError) else error
            raise Refusal(f"{place}: expected one JSON object on each line: {cause}") from None
        step = Step(number, op, offers, inverse_offers, player)
        diverged = diverged or (keep_going and bool(step.differences()))
        yield step


def _merged(offers: list[ops.Offered]) -> dict[tuple[str, str, str], Resources]:
    sums: dict[tuple[str, str, str], Resources] = {}
    for offer in offers:
        key = offer.framework, offer.role, offer.agent
        sums[key] = sums.get(key, NOTHING) + offer.resources
    return sums


@cache
def _decoder() -> "msgspec.json.Decoder[ops.Op]":
    any_op: Any = reduce(or_, leaf_classes(ops.Op))
    return msgspec.json.Decoder(any_op, dec_hook=decode_resources)
