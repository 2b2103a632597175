"""A Kubernetes node with SR-IOV and RDMA, emulated in QEMU. See docs/internals/lab.md."""
