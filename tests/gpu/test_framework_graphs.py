"""The frameworks' graphs are dumped node by node, and their captures stay whole."""

import numpy as np
from frameworks import UNTUNED_JAX, dumps_by_address
from harness import columns, python

START = np.arange(4096, dtype=np.float32)


def test_pytorch_captures_in_every_mode_and_thread(tap):
    run = tap.run("--dump '*' --check nan", *python("torch_graphs.py", needs="torch"))
    expected = [START]
    for _ in range(2):
        values = expected[-1]
        expected += [values + 1, (values + 1) * 2, (values + 1) * 2 - 5]
    dumps = dumps_by_address(run)
    assert [graph["name"] for graph in run.rows()] == ["global", "thread_local", "relaxed", "thread"]
    for graph in run.rows():
        assert graph["last"] == expected[-1][-1], graph
        nodes = dumps[graph["values"]]
        shown = graph["name"] + columns(nodes, "launch", "kernel", "graph", "after_graph", "skipped")
        assert len(nodes) == 6 and all(node["graph"] and not node["after_graph"] for node in nodes), shown
        np.testing.assert_array_equal([run.array(node) for node in nodes], expected[1:], shown)
        [beside] = dumps[graph["beside"]]
        np.testing.assert_array_equal(run.array(beside), START + 1, graph["name"])


def test_jax_graphs_also_after_an_update(tap):
    run = tap.run("--dump '*'", *python("jax_graphs.py", needs="jax"), env=UNTUNED_JAX)
    starts = [0.25, 0.5, 0.75]
    assert run.rows() == [{"firsts": [(start + 1) * 256 - 1 for start in starts]}]
    dumps = run.json("dumps")
    shown = columns(dumps, "launch", "kernel", "arg", "bytes", "graph", "after_graph", "skipped")
    launches = sorted({dump["launch"] for dump in dumps})
    assert len(launches) == 24, shown
    expected = [(START + start + 1) * 2**step - 1 for start in starts for step in range(1, 9)]
    for launch, values in zip(launches, expected, strict=True):
        contents = [run.content(dump) for dump in dumps if dump["launch"] == launch]
        assert any(content.startswith(values.tobytes()) for content in contents), f"launch {launch}{shown}"
    assert dumps[-1]["graph"] and not any(dump["after_graph"] for dump in dumps), shown
