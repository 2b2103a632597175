"""Two nodes whose rails meet only through routers, and addresses from our own IPAM or the host."""

import ipaddress
from collections.abc import Callable, Iterator

import pytest

from lab import leaks, network, node, pods, routers, traffic
from lab.cluster import Object
from lab.network import NODES, RAILS
from lab.pods import Pod
from lab.product import DEFAULT_VF_COUNTS, Pool, Product, bundle, share
from lab.routers import Fabric

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("two_nodes")]

SUPERNET = "172.16.0.0/12"
PAYLOAD = traffic.MESSAGES * traffic.MESSAGE_SIZE


@pytest.fixture(scope="module", autouse=True)
def vfs_on_both_nodes(two_nodes: None) -> None:
    """The second node boots with none, and these pools have no rail policy."""
    with node.on(2):
        node.set_vf_counts(*DEFAULT_VF_COUNTS)


@pytest.fixture
def fabric(product: Product) -> Iterator[Fabric]:
    with routers.fabric() as made:
        yield made


def subnet(rail: int) -> ipaddress.IPv4Network:
    return ipaddress.IPv4Network(f"172.{14 + 2 * rail}.0.0/15")


def routed(pool: Pool, range_of: Callable[[int], Object], supernet: str, **cni: object) -> Pool:
    def ipam(rail: int) -> Object:
        routes = [{"dst": supernet}]
        return {"type": "rdma-cni", "routed": True, "ranges": [range_of(rail)], "routes": routes}

    keys = {key: value for key, value in pool.keys.items() if key != "subnet"}
    rails = [{"rail": str(rail), "ipam": ipam(rail)} for rail in RAILS]
    return Pool(pool.resource, pool.amount, keys, {"rails": rails, **cni})


def assert_traffic_on_and_between_rails(fabric: Fabric, server: Pod, client: Pod) -> None:
    """Only traffic between rails crosses the spine. The leaves drop any on the wrong rail."""
    along = traffic.flows(server, client)
    assert tuple(flow.rail for flow in along) == RAILS
    before = fabric.spine.received_bytes()
    for flow in along:
        traffic.write_bandwidth(flow)
        traffic.ping(flow, messages=3)
    assert fabric.spine.received_bytes() - before < PAYLOAD / 20

    for ours, theirs in zip(along, along[1:] + along[:1], strict=True):
        before = fabric.spine.received_bytes()
        between = traffic.Flow(ours.server, theirs.client)
        traffic.write_bandwidth(between)
        traffic.ping(between, messages=3)
        assert fabric.spine.received_bytes() - before > PAYLOAD


def addresses(pod: Pod) -> list[str]:
    return [interface.address for interface in pod.interfaces()]


def dictated(of_node: int, rail: int) -> ipaddress.IPv4Address:
    """The NIC's end of its /31, in an order that no computation would give."""
    return subnet(rail)[200 - 30 * of_node + 2 * rail]


def add_dictated_gateways(fabric: Fabric) -> None:
    for rail in RAILS:
        for each in NODES:
            fabric.add_gateway(each, rail, f"{dictated(each, rail) + 1}/31")


def test_point_to_point_links_from_a_table(product: Product, fabric: Fabric) -> None:
    def table(rail: int) -> Object:
        ends = {f"node{each}": dictated(each, rail) for each in NODES}
        nodes = {
            name: {"prefix": f"{end}/31", "gateway": str(end + 1)} for name, end in ends.items()
        }
        return {"subnet": str(subnet(rail)), "nodes": nodes}

    pool = routed(bundle(*RAILS), table, SUPERNET)
    product.install(pool, ipam={})
    add_dictated_gateways(fabric)
    with leaks.checked(product):
        pair = product.start_across({pool.resource: 1})
        for pod in pair:
            assert addresses(pod) == [str(dictated(pod.node, rail)) for rail in RAILS]
        assert_traffic_on_and_between_rails(fabric, *pair)


def ipv4_blocks(rail: int) -> Object:
    return {"subnet": str(subnet(rail)), "nodePrefix": 29, "gatewayIndex": 1}


def ipv6_blocks(rail: int) -> Object:
    return {"subnet": f"fd00:ab:{rail}::/48", "nodePrefix": 64, "gatewayIndex": 2}


@pytest.mark.parametrize(
    ("pool", "blocks", "supernet", "attach"),
    [
        pytest.param(bundle(*RAILS), ipv4_blocks, SUPERNET, "sriov", id="ipv4"),
        pytest.param(bundle(*RAILS), ipv6_blocks, "fd00:ab::/32", "sriov", id="ipv6"),
        pytest.param(share(*RAILS), ipv4_blocks, SUPERNET, "ipvlan", id="ipvlan"),
    ],
)
def test_blocks_of_claimed_node_numbers(
    product: Product,
    fabric: Fabric,
    pool: Pool,
    blocks: Callable[[int], Object],
    supernet: str,
    attach: str,
) -> None:
    pool = routed(pool, blocks, supernet, **({"attach": attach} if attach == "ipvlan" else {}))
    product.install(pool, ipam={})
    numbers = dict(zip(NODES, product.on_every_node(product.node_number), strict=True))
    assert len(set(numbers.values())) == len(NODES)
    owned = {}
    for rail in RAILS:
        cut = blocks(rail)
        whole = ipaddress.ip_network(cut["subnet"])
        for each, number in numbers.items():
            first = whole[number << (whole.max_prefixlen - cut["nodePrefix"])]
            owned[each, rail] = ipaddress.ip_network(f"{first}/{cut['nodePrefix']}")
            fabric.add_gateway(each, rail, f"{first + cut['gatewayIndex']}/{cut['nodePrefix']}")

    with leaks.checked(product):
        pair = product.start_across({pool.resource: 1})
        for pod in pair:
            for rail, interface in zip(RAILS, pod.interfaces(), strict=True):
                assert ipaddress.ip_address(interface.address) in owned[pod.node, rail]
                kind = interface.link.get("linkinfo", {}).get("info_kind")
                assert (kind == "ipvlan") == (attach == "ipvlan")
        assert_traffic_on_and_between_rails(fabric, *pair)


@pytest.fixture
def pfs_on_routed_links(product: Product) -> Iterator[None]:
    """As a site configures its hosts: a /31 on each PF, with routes in two tables."""

    def configure() -> None:
        node.set_vf_counts(0, 0, 0)
        for rail in RAILS:
            own, link = dictated(node.number(), rail), f"dev {node.pf(rail)}"
            node.run(f"""
                ip address add {own}/31 {link}
                ip route add {subnet(rail)} via {own + 1} {link} src {own}
                ip route add {SUPERNET} via {own + 1} {link} metric {100 + rail}
                ip route add default via {own + 1} {link} table {100 + rail}
            """)

    def clear() -> None:
        node.run("\n".join(f"ip -4 address flush dev {node.pf(rail)}" for rail in RAILS))
        node.set_vf_counts(*DEFAULT_VF_COUNTS)

    product.install(share(*RAILS))
    product.on_every_node(configure)
    yield
    pods.delete_all(product.cluster)
    product.on_every_node(clear)


def host_routes() -> list[str]:
    routes = node.run("ip -4 route show table all").replace(" linkdown", "").splitlines()
    return sorted(route.strip() for route in routes if " dev ens" in route)


@pytest.mark.usefixtures("pfs_on_routed_links")
def test_lent_pfs_keep_the_hosts_addresses_and_return_with_its_routes(
    product: Product, fabric: Fabric
) -> None:
    selectors = {"pciAddresses": [node.pf_address(rail) for rail in network.RAILS]}
    keys = {"mode": "hostdev", "selectors": selectors}
    pool = Pool("example.com/pf", 3, keys, {"ipam": {"type": "rdma-cni", "fromHost": True}})
    product.install(pool)
    add_dictated_gateways(fabric)
    before = product.on_every_node(host_routes)
    with leaks.checked(product):
        pair = product.start_across({pool.resource: len(RAILS)})
        for pod in pair:
            assert addresses(pod) == [str(dictated(pod.node, rail)) for rail in RAILS]
        assert_traffic_on_and_between_rails(fabric, *pair)
    assert product.on_every_node(host_routes) == before
