# SPDX-License-Identifier: GPL-2.0
"""Every order of writes, discards, merges and commits on one tiny nugget that has a free slot.

It follows "Free slots" in Documentation/design.md. A write must never land where another flake
lives, or where a commit that recovery could return to has one, and every flake must stay writable.
"""

from collections.abc import Iterator
from typing import NamedTuple

FLAKES = 2
SLOTS = frozenset(range(FLAKES + 1))
PLACES = (0, 1)

# A place and a slot.
Spot = tuple[int, int]


class Snapshot(NamedTuple):
    """What a commit refers to, and the spots that the module keeps for it, which may be more."""

    used: frozenset[Spot]
    kept: frozenset[Spot]


class State(NamedTuple):
    flakes: tuple[Spot | None, ...]
    home: int
    # The home's slots that are not known to be free, and the flakes whose slots are not known.
    taken: frozenset[int]
    unmapped: frozenset[int]
    # Writes that the drive has not answered yet.
    claims: frozenset[tuple[int, Spot]]
    durable: Snapshot
    closed: Snapshot | None


class Rules(NamedTuple):
    """Each can be switched off, to show that the model notices."""

    keep_durable: bool = True
    keep_closed: bool = True
    keep_claimed: bool = True
    wait_for_in_place: bool = True
    keep_unmapped: bool = True


class Broken(Exception):
    pass


def _snapshot(state: State) -> Snapshot:
    used = frozenset(spot for spot in state.flakes if spot)
    return Snapshot(used, used | {(state.home, slot) for slot in state.taken})


def _home_slots(state: State) -> frozenset[int]:
    return frozenset(spot[1] for spot in state.flakes if spot and spot[0] == state.home)


def _choices(state: State, flake: int, rules: Rules) -> Iterator[Spot]:
    """More than the module would pick from: any free slot at home, or its own in the spare."""
    barred = set(state.durable.kept if rules.keep_durable else ())
    barred |= state.closed.kept if state.closed and rules.keep_closed else set()
    barred |= {spot for _, spot in state.claims if rules.keep_claimed}
    spots = {(state.home, slot) for slot in SLOTS - state.taken} | {(1 - state.home, flake)}
    if (now := state.flakes[flake]) and flake not in state.unmapped:
        spots.add(now)
    yield from spots - barred


def _check(state: State, flake: int, spot: Spot) -> None:
    others = {at for other, at in enumerate(state.flakes) if other != flake}
    others |= {at for other, at in state.claims if other != flake}
    if spot in others | state.durable.used | (state.closed.used if state.closed else set()):
        raise Broken(f"flake {flake} is written to {spot} in {state}")


def _move(state: State, flake: int, spot: Spot | None, rules: Rules) -> State:
    taken, old = set(state.taken), state.flakes[flake]
    if old and old[0] == state.home and flake not in state.unmapped:
        taken.discard(old[1])
    elif old and old[0] == state.home and not rules.keep_unmapped:
        taken.discard(flake)
    if spot and spot[0] == state.home:
        taken.add(spot[1])
    flakes = (*state.flakes[:flake], spot, *state.flakes[flake + 1 :])
    return state._replace(flakes=flakes, taken=frozenset(taken), unmapped=state.unmapped - {flake})


def _learn(state: State) -> State:
    """The leaf has been read."""
    return state._replace(taken=_home_slots(state), unmapped=frozenset())


def _changes(state: State, rules: Rules) -> Iterator[State]:
    busy = dict(state.claims)
    for flake in range(FLAKES):
        if flake in busy:
            _check(state, flake, busy[flake])
            ended = state._replace(claims=state.claims - {(flake, busy[flake])})
            yield ended
            yield _move(ended, flake, busy[flake], rules)
            continue
        yield _move(state, flake, None, rules)
        for spot in _choices(state, flake, rules):
            _check(state, flake, spot)
            if len(busy) < 2:
                yield state._replace(claims=state.claims | {(flake, spot)})


def _steps(state: State, rules: Rules) -> Iterator[State]:
    """A merge is writes of flakes to one place, and then perhaps an exchange of the two."""
    yield from _changes(state, rules)
    yield _learn(state)
    if state.closed:
        yield state._replace(durable=state.closed, closed=None)
        yield state._replace(closed=None)
    elif not rules.wait_for_in_place or all(state.flakes[i] != at for i, at in state.claims):
        yield state._replace(closed=_snapshot(state))
    if state.claims:
        return
    if not _home_slots(state):
        yield _learn(state._replace(home=1 - state.home))
    if not state.closed and state.durable.used == _snapshot(state).used:
        # It leaves memory, or the power fails. Its pointer then names one free slot.
        at_home = (i for i, spot in enumerate(state.flakes) if spot and spot[0] == state.home)
        forgot = state._replace(
            taken=SLOTS - set(sorted(SLOTS - state.taken)[-1:]), unmapped=frozenset(at_home)
        )
        yield forgot._replace(durable=_snapshot(forgot))


def _check_is_writable(state: State, rules: Rules) -> None:
    rested = _learn(state)._replace(claims=frozenset(), closed=None)
    rested = rested._replace(durable=_snapshot(rested))
    for flake in range(FLAKES):
        if not any(place == state.home for place, _ in _choices(rested, flake, rules)):
            raise Broken(f"flake {flake} cannot go home in {rested}")


def explore(rules: Rules, limit: int | None = None) -> int:
    """Gives the number of states, or raises Broken. It stops at `limit`, nearest states first."""
    nothing = Snapshot(frozenset(), frozenset())
    first = State((None,) * FLAKES, 0, frozenset(), frozenset(), frozenset(), nothing, None)
    seen, queue = {first}, [first]
    for state in queue:
        if limit and len(seen) >= limit:
            break
        _check_is_writable(state, rules)
        new = set(_steps(state, rules)) - seen
        seen |= new
        queue += new
    return len(seen)
