"""The daemon and the CNI through random pods and faults: see test/support/walk.

RDMA_WALK_SEEDS lists the seeds, and RDMA_WALK_STEPS is the length of each walk.
"""

import os

import pytest

from walk import Walk

SEEDS = os.environ.get("RDMA_WALK_SEEDS", "1").split()
STEPS = int(os.environ.get("RDMA_WALK_STEPS", 300))
STEPS_BETWEEN_RESTS = 500


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["shared", "exclusive"])
@pytest.mark.parametrize("seed", SEEDS)
def test_no_vf_has_two_holders_and_at_rest_nothing_is_left(node, seed, mode):
    node.show_logs = False  # the walk's history has them
    with Walk(node, seed, mode == "exclusive", is_long=STEPS > 300) as walk:
        while walk.count < STEPS:
            walk.run(min(STEPS_BETWEEN_RESTS, STEPS - walk.count))
            walk.rest()
    tally = walk.world.tally
    print(dict(sorted(tally.items())))
    assert tally["pods that ran"] >= STEPS / 50, "a walk in which pods never start proves nothing"
    assert tally["pods that ran with a claim"], "nor does one without claims"
