"""Holds the figures and the distances of `--values` to NumPy, on whichever API the program was built for.

usage: figures.py GPUTAP COPIES statistics|statistics_in_floats|distances. It records into the current folder.
"""

import json
import subprocess
import sys

import numpy as np

GPUTAP, PROGRAM, PART = sys.argv[1:]
random = np.random.default_rng(15)


def rows(*words, status=0):
    done = subprocess.run([GPUTAP, *words], capture_output=True, text=True, timeout=150)
    assert done.returncode == status, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def record(run, pieces, name):
    """Returns the bytes that the kernel left, a row for each launch."""
    pieces.tofile("in")
    size = pieces[0].nbytes
    rows("run", "-q", "-o", run, "--values", "--types", f"scale:*={name}", "--", PROGRAM, str(size), "in", "out")
    return np.fromfile("out", np.uint8).reshape(-1, size)


def values_of(stored, name):
    if name == "bf16":
        return (stored.view(np.uint16).astype(np.uint32) << 16).view(np.float32).astype(np.longdouble)
    return stored.view(f"{name[0]}{int(name[1:]) // 8}").astype(np.longdouble)


def statistics(has_doubles=True):
    extremes, means = (1e-7, 1e-9) if has_doubles else (1e-6, 1e-6)
    for name in ["f32", "f16", "bf16", "f64", "i8", "u16", "i32", "u64"]:
        # Neither a whole number of blocks nor of tiles. Any bits, and then ordinary numbers with some zeros.
        size = 8 * (2 * int(random.integers(2000, 9000)) + 1)
        ordinary = random.normal(3, 20, size // 4) * (random.random(size // 4) < 0.9)
        pieces = np.stack([random.integers(0, 256, size, np.uint8), ordinary.astype(np.float32).view(np.uint8)])
        stored = record(name, pieces, name)
        if name == "f64" and not has_doubles:
            assert rows("values", name, "--arg", "1", "--json", status=2) == []
            continue
        for row, values in zip(rows("values", name, "--arg", "1", "--json"), values_of(stored, name), strict=True):
            finite = values[np.isfinite(values)]
            counts = dict(count=len(values), nan=np.isnan(values).sum(), inf=np.isinf(values).sum())
            all_counts = counts | dict(zeros=(values == 0).sum())
            assert all_counts == {key: row[key] for key in all_counts}, (name, row)
            rms = np.sqrt(np.mean(finite**2))
            for key, wanted in dict(min=finite.min(), max=finite.max(), rms=rms).items():
                assert abs(float(row[key]) - wanted) <= extremes * abs(wanted), (name, key, row, wanted)
            # A sum of numbers of any size can overflow.
            if rms < (1e300 if has_doubles else 1e30):
                assert abs(float(row["mean"]) - finite.mean()) <= means * rms, (name, row, finite.mean())


def one_element(values, distance):
    values[random.integers(len(values))] += distance * np.linalg.norm(values)


def dense_noise(values, distance):
    values += random.normal(0, distance * np.sqrt(np.mean(values**2)), len(values))


def permutation(values, distance):
    """Of neighbours in size, as many as the distance takes."""
    count = max(2, int(len(values) * min(1, distance ** (2 / 3))))
    start = random.integers(len(values) - count + 1)
    places = np.argsort(values)[start : start + count]
    values[places] = np.roll(values[places], count // 2)


def distances():
    cases = 300
    for change in (one_element, dense_noise, permutation):
        a = (random.normal(0, 1, (cases, 4099)) + random.choice([0, 2], (cases, 1))).astype(np.float32)
        b = a.copy()
        for values, distance in zip(b, np.logspace(-5, 0, cases)):
            change(values, distance)
        odd = (np.arange(0, cases, 3), np.argmax(a == b, axis=1)[::3])
        a[odd] = b[odd] = np.nan
        names = [f"{change.__name__}-{side}" for side in "ab"]
        a, b = (np.nan_to_num(values_of(record(run, pieces, "f32"), "f32")) for run, pieces in zip(names, (a, b)))
        [answer] = rows("diff", *names, "--json", status=1)
        estimates = {row["launch"]: row["relative"] for row in [answer, *answer["growth"]]}
        true = np.sqrt(((a - b) ** 2).sum(axis=1) / (a**2).sum(axis=1))
        ratios = np.array([estimates.get(at + 1, 0) / it for at, it in enumerate(true) if it >= 0.9e-5])
        assert len(ratios) > 0.9 * cases and true.max() > 0.5, (change, len(ratios), true.max())
        share = np.mean((ratios > 0.5) & (ratios < 2))
        print(f"{change.__name__}: {share:.3f} of {len(ratios)} within a factor of 2")
        assert share >= 0.99, (change, sorted(ratios))


with np.errstate(invalid="ignore"):
    {"statistics": statistics, "statistics_in_floats": lambda: statistics(False), "distances": distances}[PART]()
