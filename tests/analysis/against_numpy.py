"""`against_numpy.py GPUTAP` holds show, export and diff to NumPy, for every type, on seeded data."""

import json
import math
import struct
import subprocess
import sys

import numpy as np

GPUTAP = sys.argv[1]
rng = np.random.default_rng(3)
np.seterr(all="ignore")


def small_floats(exponent_bits, fraction_bits, has_infinity):
    """The values of all bit patterns, from the formats' definition."""
    bits = np.arange(1 << (1 + exponent_bits + fraction_bits))
    top, bias = (1 << exponent_bits) - 1, (1 << (exponent_bits - 1)) - 1
    exponent, fraction = bits >> fraction_bits & top, bits % (1 << fraction_bits) / (1 << fraction_bits)
    values = np.where(exponent == 0, fraction * 2.0 ** (1 - bias), (1 + fraction) * 2.0 ** (exponent - bias))
    if has_infinity:
        values[exponent == top] = np.where(fraction == 0, np.inf, np.nan)[exponent == top]
    else:
        values[(exponent == top) & (fraction == fraction.max())] = np.nan
    return (np.where(bits >= len(bits) // 2, -values, values)).astype(np.float32), 2.0 ** (1 - bias)


TABLES = {"bf16": small_floats(8, 7, True), "e5m2": small_floats(5, 2, True), "e4m3": small_floats(4, 3, False)}
NATIVE = {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}")
    for kind in "iuf"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("f", 1)
}
STORED = NATIVE | {"bf16": np.dtype("u2"), "e5m2": np.dtype("u1"), "e4m3": np.dtype("u1")}


def decoded(name, stored):
    return TABLES[name][0][stored] if name in TABLES else stored


def random_bits(name, shape):
    stored = np.frombuffer(rng.bytes(math.prod(shape) * STORED[name].itemsize), STORED[name]).copy()
    if name in ("f32", "f64"):
        stored = (rng.standard_normal(len(stored)) * 3 + 1000).astype(stored.dtype)
        for special in (np.nan, np.inf, -np.inf, -0.0, np.finfo(stored.dtype).tiny / 4):
            stored[rng.integers(len(stored), size=2)] = special
    stored[rng.integers(len(stored), size=3)] = 0
    return stored.reshape(shape)


def write(path, stored):
    height, width = stored.shape[:2]
    with open(path, "wb") as file:
        file.write(struct.pack("=III", width, height, stored[0, 0].nbytes) + stored.tobytes())


def gputap(*args, status=0):
    done = subprocess.run([GPUTAP, *map(str, args)], capture_output=True, text=True, check=False)
    assert done.returncode == status, (args, done)
    return json.loads(done.stdout) if "--json" in args else None


def check_show(name, type_name, values):
    shown = gputap("show", "a", "--type", type_name, "--json")
    finite = values[np.isfinite(values)]
    wide = finite.astype(np.longdouble)
    tiny = TABLES[name][1] if name in TABLES else np.finfo(values.dtype).tiny if values.dtype.kind == "f" else 0
    expected = {
        "height": values.shape[0],
        "width": values.shape[1],
        "min": finite.min().item(),
        "max": finite.max().item(),
        "nan": np.isnan(values).sum(),
        "inf": np.isinf(values).sum(),
        "zero": (values == 0).sum(),
        "subnormal": ((wide != 0) & (abs(wide) < tiny)).sum(),
    }
    assert {key: shown[key] for key in expected} == expected, (type_name, shown, expected)
    elements = values.reshape(values.shape[0] * values.shape[1], -1)
    for extreme in ["min", "max"]:
        # Of two zeros, the negative one is the lesser.
        is_it = (elements == expected[extreme]) & (np.signbit(elements) == np.signbit(shown[extreme] * 1.0))
        assert shown[f"{extreme}_at"]["element"] == is_it.any(axis=1).argmax(), (type_name, extreme, shown)
    bad = np.flatnonzero(~np.isfinite(elements).all(axis=1))
    assert (shown["bad_count"], [spot["element"] for spot in shown["bad"]]) == (len(bad), bad[:10].tolist()), type_name
    assert abs(shown["mean"] - wide.mean()) <= 1e-12 * abs(wide).max(), (type_name, shown)
    assert math.isclose(shown["deviation"], wide.std(), rel_tol=1e-11), (type_name, shown)
    counts, _ = np.histogram(finite.astype(np.float64), shown["histogram"]["edges"])
    assert shown["histogram"]["counts"] == counts.tolist(), (type_name, shown, counts)


def check_export(type_name, values, with_csv):
    gputap("export", "a", "--type", type_name, "-o", "a.npy")
    loaded, expected = np.load("a.npy"), values[0] if len(values) == 1 else values
    assert (loaded.dtype, loaded.shape) == (expected.dtype, expected.shape), (type_name, loaded.dtype, loaded.shape)
    np.testing.assert_array_equal(loaded, expected, type_name)
    if with_csv:
        gputap("export", "a", "--type", type_name, "-o", "a.csv")
        dtype = np.float32 if values.dtype == np.float16 else values.dtype
        table = np.loadtxt("a.csv", dtype, delimiter=",", ndmin=2)
        np.testing.assert_array_equal(table, expected.reshape(len(expected), -1), type_name)


def check_diff(name, type_name, stored, lanes):
    other = stored.copy()
    bits = other.reshape(-1).view(f"u{stored.itemsize}")
    places = rng.integers(len(bits), size=40)
    bits[places] ^= rng.integers(1, 8, size=40).astype(bits.dtype)
    write("b", other)
    a, b = (decoded(name, side)[:, :, :lanes].reshape(-1, lanes).astype(np.longdouble) for side in (stored, other))
    both = np.isfinite(a) & np.isfinite(b)
    error, larger = abs(a - b), np.maximum(abs(a), abs(b))
    for atol, rtol in [(0, 0), (float(np.median(error[both & (a != b)])), 0), (0, 1e-7)]:
        differs = np.where(both, error > atol + rtol * larger, (a != b) & ~(np.isnan(a) & np.isnan(b))).any(axis=1)
        flags = ["--type", type_name, "--atol", atol, "--rtol", rtol, "--json"]
        found = gputap("diff", "a", "b", *flags, status=int(differs.any()))
        first = int(differs.argmax()) if differs.any() else None
        assert (found["count"], found["element"], found["max_abs"]) == (differs.sum(), first, error[both].max()), found
        assert math.isclose(found["max_rel"], (error / larger)[both & (a != b)].max(), rel_tol=1e-6), found


def check(name, height, width, suffix="", stored_lanes=1, lanes=1):
    stored = random_bits(name, (height, width, stored_lanes))
    write("a", stored)
    values = decoded(name, stored)[:, :, :lanes] if stored_lanes > 1 else decoded(name, stored)[:, :, 0]
    check_show(name, name + suffix, values)
    check_export(name + suffix, values, with_csv=values.size < 100_000)
    check_diff(name, name + suffix, stored, lanes)


for name in STORED:
    check(name, 1, int(rng.integers(2000, 5000)))
    check(name, 37, 29, "x4", 4, 4)
check("f32", 31, 45, "x3p", 4, 3)
check("u8", 31, 45, "x3", 3, 3)
check("i16", 45, 31, "", 2, 2)
# Past the share of one thread, with a ragged end.
check("f64", 1031, 1029)

for name, part in [("c32", "f16"), ("c64", "f32"), ("c128", "f64")]:
    pairs = random_bits(part, (5, 7, 2))
    write("a", pairs)
    wide = pairs.astype(np.float32) if part == "f16" else pairs
    check_export(name, wide.view(f"c{2 * wide.itemsize}")[:, :, 0], with_csv=False)

for name in [*TABLES, "f16"]:
    every = np.arange(256 ** STORED[name].itemsize).astype(f"u{STORED[name].itemsize}").view(STORED[name])[None]
    write("a", every)
    check_show(name, name, decoded(name, every))
    check_export(name, decoded(name, every), with_csv=True)

# Rounding noise in all of a buffer takes a path of its own.
a = rng.standard_normal((1, 3_000_001), np.float32)
b = (a.view(np.int32) + rng.integers(-50, 51, a.shape, np.int32)).view(np.float32)
write("a", a)
write("b", b)
steps, error = abs(a.view(np.int32) - b.view(np.int32))[0], abs(a.astype(np.float64) - b)[0]
larger = np.maximum(abs(a), abs(b))[0].astype(np.float64)
for atol, rtol, ulp in [(0, 0, 0), (1e-5, 0, 0), (1e-7, 3e-6, 0), (0, 0, 49)]:
    differs = (error > atol + rtol * larger) & (steps > ulp)
    found = gputap("diff", "a", "b", "--type=f32", "--atol", atol, "--rtol", rtol, "--ulp", ulp, "--json", status=1)
    expected = {"count": differs.sum(), "element": differs.argmax(), "max_abs": error.max(), "max_ulp": 50}
    assert {key: found[key] for key in expected} == expected, (found, expected)
    assert math.isclose(found["max_rel"], (error / larger).max(), rel_tol=1e-6), found
