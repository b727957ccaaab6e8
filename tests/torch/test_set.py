"""What `gputap set` switches on in the middle of training is what a run has that had it on from the start."""

import pytest
from test_labels import output, record, script

TRAINING = """
import os, subprocess
from stand_in import Launching
model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for change in sys.argv[1:]:
    if change:
        subprocess.run(["gputap", "set", os.environ["GPUTAP_DIR"], "--wait", "1", "--dump", change], check=True)
    with Launching("<string>", dict):
        torch.ones(1).mul(2)
        model(torch.ones(5, 3)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
"""
FIELDS = ["launch", "arg_offset", "phase", "module", "operator", "shape", "type", "role"]


@pytest.mark.parametrize("flags", ["", "--time"])
def test_a_late_start_has_labels_and_tensors(tmp_path, flags):
    def dumps(run, flags, *changes):
        record(tmp_path / run, flags, *script(TRAINING), *changes)
        return output("gputap", "dumps", tmp_path / run, "--json")

    early = dumps("early", "--dump *", "", "", "", "")
    late = dumps("late", flags, "", "*", "off", "*")
    assert {row["step"] for row in late} == ({1, 3} if flags else {0, 2})

    # The operator in which a change comes had begun without its tensors being read.
    def of_model(rows):
        return [[row[field] for field in FIELDS] for row in rows if row["module"] or row["phase"] == "optimizer"]

    expected = of_model(row for row in early if row["step"] in (1, 3))
    assert len(expected) > 20 and of_model(late) == expected
    assert {"0.weight", "2.bias"} <= {row["tensor"] for row in late}
