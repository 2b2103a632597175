"""Chooses a walk's steps, and keeps their history."""

import os
import random
import time

from kubelet import wait_until
from walk import checks, fault_steps, pod_steps
from walk.world import World

# Each step returns what it did, or None if it cannot run now.
# One that ends a fault can run only while that lasts, so its weight sets how long that is.
WEIGHTS = {
    pod_steps.admit: 120,
    pod_steps.advance: 300,
    pod_steps.restart_container: 50,
    pod_steps.lose_sandbox: 10,
    pod_steps.delete: 130,
    pod_steps.force_delete: 15,
    pod_steps.finish_terminating: 60,
    pod_steps.late_del: 60,
    fault_steps.edit_config: 10,
    fault_steps.change_api: 10,
    fault_steps.rescan: 40,
    fault_steps.stop_daemon: 6,
    fault_steps.kill_daemon_in_a_call: 4,
    fault_steps.start_daemon: 120,
    fault_steps.stop_kubelet: 4,
    fault_steps.start_kubelet: 60,
    fault_steps.stop_api_server: 3,
    fault_steps.start_api_server: 120,
    fault_steps.fill_disk: 6,
    fault_steps.free_disks: 60,
    fault_steps.damage_ledger: 5,
    fault_steps.damage_checkpoint: 5,
    fault_steps.damage_record: 5,
    fault_steps.delete_state_file: 2,
}
# The daemon takes a minute to mend each of these, so only long walks have them.
LASTING_WEIGHTS = {fault_steps.lose_kubelets_claims: 10}
REST_DEADLINE = 90  # the sweep comes once a minute, and a failed admission is kept as long


class Walk:
    """A context manager. If anything fails inside it, it prints the seed and the steps."""

    def __init__(self, node, seed, exclusive, is_long=False):
        self.weights = WEIGHTS | (LASTING_WEIGHTS if is_long else {})
        self.seed, self.history, self.count = seed, [], 0
        self.chance = random.Random(f"{seed} {exclusive}")
        self.world = World(node, self.chance, exclusive)

    def __enter__(self):
        self._note("start", self.world.layout)
        return self

    def __exit__(self, failure, *_):
        self.world.close()
        if failure or os.environ.get("RDMA_WALK_VERBOSE"):
            print(*self.history, f"RDMA_WALK_SEEDS={self.seed}, at step {self.count}", sep="\n")

    def _note(self, name, outcome):
        now = time.time()
        clock = f"{time.strftime('%T', time.gmtime(now))}.{int(now % 1 * 1000):03}"
        self.history.append(f"{clock} {self.count:5} {name}: {outcome}")
        self.history += [f"{'':20}{line}" for line in self.world.take_log()]

    def _take(self, step, *arguments):
        """A generator of its own keeps one step's luck from changing the next one's choices."""
        outcome = "FAILED"
        try:
            outcome = step(self.world, random.Random(self.chance.getrandbits(64)), *arguments)
        finally:
            if outcome:
                self._note(step.__name__, outcome)
        if outcome:
            self.world.tally[step.__name__] += 1
            if self.world.daemon_is_up:
                self.world.daemon.check_alive()
            checks.check_step(self.world)
        return outcome

    def run(self, steps):
        fault_steps.await_service(self.world)
        last = self.count + steps
        while self.count < last:
            [step] = self.chance.choices(list(self.weights), list(self.weights.values()))
            self.count += bool(self._take(step))

    def rest(self):
        """Ends every fault and every pod. The daemon gets no help with what remains."""
        self._take(fault_steps.free_disks)
        self._take(fault_steps.start_api_server)
        while self._take(fault_steps.start_kubelet):
            pass
        self._take(fault_steps.start_daemon)
        while self.world.tenants:
            self._take(pod_steps.end, self.world.tenants[0])
        wait_until(lambda: not self._take(pod_steps.finish_terminating), "every pod to end")
        wait_until(lambda: not self._take(pod_steps.late_del), "every DEL to succeed")
        self._await_clean()
        self._take(pod_steps.take_everything)

    def _await_clean(self):
        world, left = self.world, {}

        def clean():
            nonlocal left
            world.daemon.check_alive()
            world.forgive()
            # With no device list to send, the daemon cannot have deleted pods leave the checkpoint.
            if not any(name.startswith("test/") for name in world.kubelet.watched()):
                world.kubelet.write_checkpoint()
            before, left = left, checks.leftovers(world)
            if left.keys() != before.keys():
                self._note("rest", left or "nothing is left")
            return not left

        wait_until(clean, lambda: f"the node to be clean; it has {left}", REST_DEADLINE)
