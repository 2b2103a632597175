"""Generated hosts: sys, dev and proc trees as Linux shows them, which can change while in use.

    host = hosts.dell_xe9680(tmp_path, vfs=4)       # any directory; pass it as --host-root
    host = sandbox.host(hosts.rail_host, rails=2, vfs=4, mount=True, links=True)

    host = hosts.Host(tmp_path)                     # or part by part
    host.add_gpu("19:00.0", via=hosts.behind("15:01.0", 1))
    pf = host.add_pf("1a:00.0", via=hosts.behind("15:01.0", 2), link="infiniband", vfs=2)

    pf.address, pf.netdev, pf.rdma, pf.uverbs, pf.umad, pf.issm, pf.vfs[0].address
    pf.set_port("DOWN"); pf.set_num_vfs(0); pf.vfs[0].enter_pod(); host.unload_driver()

| Module | Contents |
|---|---|
| catalog | Named hosts. Each takes the root directory first and returns a Host. |
| machines, captures | More GPU servers and guests; hosts rebuilt from published captures. |
| layouts | Topology files in the shapes of the published ones. |
| host | Host: adds GPUs, PFs and bonds; modules, namespace mode, driver reload. |
| function | Function: a PF, VF or subfunction, and what can happen to it. |
| driver | Driver: what an adapter does when a modelled daemon creates or prepares VFs. |
| sandbox | Private mount and network namespaces: the `sandbox` fixture of node tests. |

A file cannot be made to fail with EINVAL, so an unreadable attribute is a directory here.
"""

from hosts.catalog import *  # noqa: F403
from hosts.function import Function
from hosts.host import Host
from hosts.pci import Device, behind, full_address
from hosts.sandbox import Sandbox

__all__ = ["Device", "Function", "Host", "Sandbox", "behind", "full_address"]
