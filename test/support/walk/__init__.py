"""A random walk of a node through pods and faults, with the real daemon and the real CNI.

    with Walk(node, seed=7, exclusive=False) as walk:
        walk.run(500)       # checks after each step
        walk.rest()         # ends every pod and fault, and checks that nothing is left

The seed decides each step's choices. Kills and the daemon's timers race as they do on a node, so
two walks with one seed can part ways.

| Module | Contents |
|---|---|
| walk | Chooses the steps, and keeps their history. |
| world | The state of the node, and the configs that it may be given. |
| kernel | Keeps the generated /sys in step with the links, and ends namespaces. |
| pod_steps | What the scheduler, the kubelet, Multus and the runtime do to pods and claims. |
| fault_steps | Config edits, kills, full disks and damage. |
| checks | What must hold after each step, and at rest. |
"""

from walk.walk import Walk

__all__ = ["Walk"]
