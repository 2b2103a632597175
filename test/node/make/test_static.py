"""The static programs cannot load the libraries of the machine that they run on."""

import subprocess

import pytest

from kubelet import BIN


@pytest.mark.parametrize("name", ["rdma-device-plugin", "rdma-cni"])
def test_glibcs_name_service_is_not_linked_in(name):
    """The linker warns of most calls that bring it in, but not of getnameinfo."""
    symbols = subprocess.check_output(["nm", BIN / name], text=True).split()
    assert "__libc_start_main" in symbols
    assert {"getaddrinfo", "getnameinfo", "__nss_lookup_function"}.isdisjoint(symbols)
