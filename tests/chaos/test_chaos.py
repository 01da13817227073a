import pytest

from tests.chaos.cluster_havoc import ClusterHavoc
from tests.chaos.havoc import FAULTS, Havoc
from tests.reference import random_events


@pytest.mark.services
def test_each_kind_of_fault_once_leaves_the_state_exact(tmp_path):
    ratings = [event for event in random_events(0, count=20_000, users=200, items=800) if "rating" in event]
    done = Havoc(tmp_path, seed=0, workers=2).run(ratings, FAULTS)
    assert sorted(done) == sorted(FAULTS)


@pytest.mark.services
def test_a_redis_cluster_stays_exact_through_a_failover_and_a_resharding(tmp_path):
    ratings = [event for event in random_events(1, count=8000, users=200, items=800) if "rating" in event]
    faults = ["failover", "reshard", "kill"]
    assert sorted(ClusterHavoc(tmp_path, seed=0, workers=2).run(ratings, faults)) == sorted(faults)
