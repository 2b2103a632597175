"""The daemon tells a running pod of a dead PF, which the pod's VF does not show."""

from pathlib import Path

from kubelet import wait_until
from kubelet.pools import VFS, config, sriov
from standins import Bench


def test_the_one_pod_check_fails_while_the_cable_is_out(sandbox, node):
    with Bench(sandbox) as bench:
        pod, node.host = bench.pod(), bench.host
        kubelet = node.start(config(sriov(allocation="bundle")))
        kubelet.wait_for(VFS, healthy=2)
        holder = kubelet.run({VFS: ["bundle-0"]})
        pod.folder = Path(holder.main.got.mounts["/run/rdma"].host_path)
        faults, pf = pod.folder / "faults.json", bench.host.pfs[1]
        assert pod.check().status == 0

        pf.set_port("DOWN")
        pod.vfs[2].set_port("ACTIVE")
        wait_until(faults.exists, "the daemon's notice")
        report = pod.check()
        failure = report.one("pf", "fail")
        assert report.failures == ["pf"] and "rail 2" in failure["subject"]
        assert f"its PF {pf.address} has its port down" in failure["message"]

        faults.unlink()
        kubelet.start_pod(holder)
        assert faults.exists(), "a container that starts meanwhile is told too"

        node.daemon.stop()
        pf.set_port("ACTIVE")
        node.daemon.start()
        wait_until(lambda: not faults.exists(), "the notice to go")
        assert pod.check().status == 0
