"""What `make demo` shows: from helm install to an MPI job on two nodes, and then InfiniBand."""

from lab import infiniband_demo, mpi, pods, session
from lab.process import progress
from lab.product import RAIL_POLICY, Product


def _show_mpi(product: Product) -> None:
    progress("helm install, with a rail policy and a pool whose unit is a VF on each rail")
    product.install(mpi.POOL, rails=RAIL_POLICY)
    progress(f"Each node offers {mpi.POOL.resource}: {mpi.POOL.amount}")

    progress("Starting the workers of the MPI job in docs/how-to/jobs.md, which run rdma-check")
    workers = mpi.start_workers(product)
    for worker in workers:
        for interface in worker.interfaces():
            function = interface.function
            progress(
                f"  {worker.name} on node{worker.node}: {interface.name} ({interface.address}) is"
                f" VF {function.pci_address} of rail {function.rail}, with {function.rdma_device}"
            )

    progress("Starting its launcher: an all-reduce of 2 MiB, with Open MPI and UCX")
    outcome = mpi.all_reduce(product.cluster, workers)
    for line in outcome.lines:
        progress(f"  {line}")
    for name, counts in outcome.packets.items():
        rails = ", ".join(f"{count} on rail {rail}" for rail, count in counts.items())
        progress(f"  {name} received RDMA packets: {rails}")
    pods.delete_all(product.cluster)


def run() -> None:
    with session.started() as cluster:
        product = Product(cluster)
        with session.second_node(cluster):
            _show_mpi(product)
        infiniband_demo.show(product)
    progress("Done; the lab has cleaned up")
