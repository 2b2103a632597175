"""Configs of the two peers, ours and published ones, have their right outcomes."""

import functools
import re

import pytest

from dropin import members, samples, written


@pytest.fixture(scope="module")
def host_for(tmp_path_factory):
    """Nothing here changes a host, so each is built once."""
    return functools.cache(lambda kind: samples.HOSTS[kind](tmp_path_factory.mktemp(kind)))


def names_of(host, ids):
    functions = [each for pf in host.pfs for each in (pf, *pf.vfs, *pf.sfs)]
    return sorted(each.netdev or each.address for each in functions if each.id in ids)


def assert_notes(notes, parts):
    assert len(notes) == len(parts), notes
    for note, part in zip(notes, parts, strict=True):
        assert "config.json: " in note and part in note


def test_every_file_has_an_outcome():
    samples.read(next(iter(samples.OUTCOMES)))
    files = [file for kind in samples.HOSTS for file in (samples.FOLDER / kind).iterdir()]
    assert {f"{file.parent.name}/{file.stem}" for file in files} == set(samples.OUTCOMES)


@pytest.mark.parametrize("name", [*written.CASES, *samples.OUTCOMES])
def test_outcome(node, host_for, name):
    config, outcome = written.CASES.get(name) or (samples.read(name), samples.OUTCOMES[name])
    node.host = host_for(name.split("/")[0])
    if outcome.refused:
        assert node.start_daemon(config).wait() == 1
        assert f"{node.config_file}: " in node.daemon.log and outcome.refused in node.daemon.log
        return

    node.write_config(config)
    report = node.inspect()
    found = {pool: names_of(node.host, ids) for pool, ids in members(report).items()}
    assert found == {pool: sorted(names) for pool, names in outcome.pools.items()}
    assert_notes([note for note in report["warnings"] if ".json" in note], outcome.warnings)
    assert_notes(report["errors"], outcome.errors)
    empty = [pool for pool in report["pools"] if not pool["devices"]]
    reasons = [each["reason"] for pool in empty for each in pool["excluded"]]
    assert outcome.explained in reasons if outcome.explained else not empty

    kubelet = node.start()
    counts = outcome.slots or [len(names) for names in outcome.pools.values()]
    for pool, count in zip(outcome.pools, counts, strict=True):
        kubelet.wait_for(pool, healthy=count, total=count)
    for part in outcome.warnings + outcome.errors + [pool["resourceName"] for pool in empty]:
        node.daemon.wait_for_log(re.escape(part))
