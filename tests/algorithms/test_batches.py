"""Searches that serve many islands at once."""

import pytest
import torch

from benchmarks.islands import BATCHED, calls_of_a_generation
from support.search_workloads import ISLANDS, searches_of, tell_at_random


def states_after_three_generations(name, islands):
    searches = searches_of(name, islands)
    for generation in range(3):
        tell_at_random(searches, generation)
    return searches.snapshot()()


@pytest.mark.parametrize("name", ISLANDS)
@pytest.mark.slow
def test_an_island_goes_the_same_way_alone_and_in_any_company(name):
    islands = list(range(len(ISLANDS[name])))
    together = states_after_three_generations(name, islands)
    backwards = states_after_three_generations(name, islands[::-1])[::-1]
    alone = [states_after_three_generations(name, [island])[0] for island in islands]
    torch.testing.assert_close(together, alone, rtol=0, atol=0)
    torch.testing.assert_close(together, backwards, rtol=0, atol=0)


@pytest.mark.parametrize("name", ISLANDS)
def test_a_snapshot_stays_as_it_was(name):
    searches = searches_of(name)
    tell_at_random(searches, 0)
    late = searches.snapshot()
    early = [{key: value.clone() for key, value in state.items()} for state in late()]
    tell_at_random(searches, 1)
    torch.testing.assert_close(late(), early, rtol=0, atol=0)


@pytest.mark.parametrize("algo", BATCHED)
@pytest.mark.slow
def test_a_generation_costs_the_host_the_same_for_any_number_of_islands_or_members(algo):
    def calls(islands, population):
        return calls_of_a_generation(
            "Pendulum-v1", algo=algo, islands=islands, population=population, max_episode_steps=3
        )

    one = calls(1, 8)
    assert one.operators <= (40 if algo == "gp" else 25)
    assert one.waits == 1
    assert calls(1, 64) == one
    assert calls(40, 8) == one._replace(bytes_read=40 * one.bytes_read)
