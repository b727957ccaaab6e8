"""Holds a run's labels to the lines that cases.py has printed."""

LABELS = ["step", "phase", "module", "operator"]


def disagreements(truths, launches, file):
    """The record covers the run's last launches. A label that it does not show is not judged."""
    assert 0 < len(truths) <= len(launches)
    found = []
    for truth, launch in zip(truths, launches[-len(truths) :], strict=True):
        expected = {label: truth[label] for label in LABELS if label in truth}
        if truth.get("line"):
            expected["source"] = f"{file}:{truth['line']}"
        wrong = {label: (launch[label], value) for label, value in expected.items() if launch[label] != value}
        if wrong:
            found.append((launch["launch"], launch["operator"], wrong))
    return found
