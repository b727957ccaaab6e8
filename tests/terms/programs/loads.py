"""Loads the view of model.rs, from its run and from what `gputap export` has made of it."""

import numpy as np

import gputap

EXPECTED = [[[1, 3, 5], [2, 4, 6]]]

assert np.load("all/000005-gemm-arg1-after.npy").tolist() == EXPECTED
launch = gputap.Run("run").launches()[4]
assert (launch.step, launch.phase, launch.module, launch.operator) == (1, "forward", "decoder.ffn", "aten::mm")
weight, output = launch.dumps
assert (weight.tensor, weight.role, weight.shape, weight.source) == ("0.weight", "read", (3,), "/home/ada/model.py:88")
assert output.load().tolist() == EXPECTED
assert output.load().strides[1:] == (4, 12)
assert output.load("u8").shape == (1, 2, 3, 4)
assert [dump.launch for dump in gputap.Run("run").dumps("--steps=2", "--modules=encoder")] == [7, 7]
