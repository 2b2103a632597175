"""The lab's command line. Run it as test/lab/run."""

import argparse
import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from lab import demo, machine, mpi_image, network, node, peers, session
from lab.process import LabError, progress, wait_for
from lab.product import DEFAULT_VF_COUNTS, USUAL, Attach, Product


def _choice(words: list[str], *choices: str) -> str:
    if len(words) != 1 or words[0] not in choices:
        raise LabError(f"expected {' or '.join(choices)}, not {' '.join(words)!r}")
    return words[0]


def _require_multus() -> None:
    if reason := peers.missing_multus():
        raise LabError(reason)


def up(words: list[str]) -> int:
    """[1|2]: keep a lab of that many nodes up until interrupted; tests then run against it"""
    has_two = _choice(words or ["1"], "1", "2") == "2"
    with (
        session.started() as cluster,
        session.second_node(cluster) if has_two else contextlib.nullcontext(),
    ):
        progress("The lab is up. Ctrl-C removes it.")
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                signal.pause()
    return 0


def add_node(_: list[str]) -> int:
    """add the second node to the running lab, until interrupted"""
    session.clean_up_on_signals()
    with session.joined() as cluster, session.second_node(cluster):
        progress("Ctrl-C removes the second node.")
        while True:
            signal.pause()


def down(_: list[str]) -> int:
    """stop the running lab"""
    if pid := session.owner():
        os.kill(pid, signal.SIGTERM)
        wait_for("the lab to stop", lambda: not session.owner())
    return 0


def on_node(words: list[str]) -> int:
    """run a shell command on the node"""
    with session.joined():
        result = node.attempt(" ".join(words))
    print(result.stdout, end="")
    print(result.stderr, end="", file=sys.stderr)
    return result.returncode


def beside(words: list[str]) -> int:
    """run a local program, such as kubectl or helm, against the lab's cluster"""
    with session.joined() as cluster:
        environment = os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
        return subprocess.call(words, env=environment)


def install(words: list[str]) -> int:
    """[joined|multus]: install the image as last built, and the chart with its default pools"""
    attach = Attach(_choice(words or [USUAL.value], *(each.value for each in Attach)))
    if attach is Attach.MULTUS:
        _require_multus()
    with session.joined() as cluster:
        product = Product(cluster)
        product.on_every_node(lambda: node.set_vf_counts(*DEFAULT_VF_COUNTS))
        product.install_defaults(attach)
        print(cluster.allocatable())
    return 0


def import_images(words: list[str]) -> int:
    """ARCHIVE...: import these image archives on every node"""
    if not words:
        raise LabError("expected the path of an image archive")
    for word in words:
        if not Path(word).is_file():
            raise LabError(f"{word} is not a file")
    with session.joined() as cluster:
        for word in words:
            node.on_each(cluster.nodes(), functools.partial(node.import_image, Path(word)))
    return 0


def save_mpi_image(words: list[str]) -> int:
    """ARCHIVE: write the image with Open MPI there"""
    if len(words) != 1:
        raise LabError("expected the path of an image archive")
    shutil.copy(mpi_image.archive(), words[0])
    progress(f"{words[0]} holds {mpi_image.IMAGE}")
    return 0


def multus(words: list[str]) -> int:
    """on|off: put Multus in front of the cluster's network on every node, or take it away"""
    is_wanted = _choice(words, "on", "off") == "on"
    with session.joined() as cluster:
        if is_wanted:
            _require_multus()
            peers.define_networks(cluster)
        node.on_each(cluster.nodes(), peers.enable_multus if is_wanted else peers.disable_multus)
    return 0


def cable(words: list[str]) -> int:
    """RAIL pull|plug: pull the cable of the node's NIC on that rail, or plug it in"""
    rail = int(_choice(words[:1], *map(str, machine.RAILS)))
    is_plugged = _choice(words[1:], "pull", "plug") == "plug"
    with session.joined():
        machine.set_link(rail, is_plugged, node.number())
    return 0


def show_demo(_: list[str]) -> int:
    """start a lab, run an MPI job and InfiniBand traffic in it, and clean up"""
    demo.run()
    return 0


def test(words: list[str]) -> int:
    """run pytest with these arguments, against the running lab if there is one"""
    options = ("-v", "--durations=0", "--durations-min=20", "-p", "no:cacheprovider")
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *options, *words])


_COMMANDS: dict[str, Callable[[list[str]], int]] = {
    "up": up,
    "add-node": add_node,
    "down": down,
    "install": install,
    "import": import_images,
    "mpi-image": save_mpi_image,
    "multus": multus,
    "cable": cable,
    "node": on_node,
    "exec": beside,
    "test": test,
    "demo": show_demo,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="test/lab/run",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(f"{name:10}{action.__doc__}" for name, action in _COMMANDS.items()),
    )
    parser.add_argument(
        "--node", type=int, choices=network.NODES, default=1, help="the node for node and cable"
    )
    parser.add_argument("command", choices=_COMMANDS)
    parser.add_argument("words", nargs=argparse.REMAINDER, help="the command's arguments")
    arguments = parser.parse_args()
    if arguments.node != 1 and arguments.command not in ("node", "cable"):
        parser.error(f"--node does not apply to {arguments.command}")
    try:
        with node.on(arguments.node):
            return _COMMANDS[arguments.command](arguments.words)
    except (LabError, OSError) as error:
        print(f"lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        progress("Interrupted; the lab has cleaned up")
        return 130


if __name__ == "__main__":
    sys.exit(main())
