"""What gputap must say of each program, on OpenCL and on CUDA alike.

`programs/steps.c` describes the steps. `[A|B]` is A in the program with the bug, and B in its healthy twin, which must
be clean and have no finding. Launches count from 1, and a buffer has 64 floats, so 256 bytes.
"""

from dataclasses import dataclass, field
from math import nan as NAN

CLEAN, FOUND, INCOMPLETE = 0, 1, 2
# The number of the kernel's only launch, where threads decide the order.
ITS_LAUNCH = "its launch"
SKIPPED = "skipped"


@dataclass
class Row:
    flags: str
    steps: str
    findings: list
    verdict: int = FOUND
    # By launch and argument: all dumps of the program and of its twin. Without them, dumps are not looked at.
    dumps: dict | None = None
    twin_dumps: dict = field(default_factory=dict)
    # What `gputap nan` must say of the program with the bug, from the check and from dumps alike.
    answer: dict | None = None


def nan(launch, kernel, *, arg, element, origin="born", amount=1, fate="lasted", **more):
    """`amount` is how many the launch wrote."""
    place = dict(launch=launch, kernel=kernel, arg=arg, element=element)
    return dict(kind="nan", origin=origin, amount=amount, fate=fate) | place | more


def answer(*chain, cause=None, fate="lasted", reason=None, inputs=(), others=()):
    """`chain` has the launches from the first NaN on, and `others` the first launch of each other chain."""
    rows = [cause] * bool(cause) + list(chain)
    return dict(launch=chain[0], chain=rows, cause=cause, fate=fate, reason=reason, inputs=[*inputs], others=[*others])


def large(*place, **fields):
    return nan(*place, **fields) | {"kind": "range"}


def inf(*place, **fields):
    return nan(*place, **fields) | {"kind": "inf"}


def bounds(launch, kernel, *, arg, offset, **more):
    return dict(kind="bounds", launch=launch, kernel=kernel, arg=arg, offset=offset) | more


def unwritten_input(launch, kernel, *, arg, **more):
    return dict(kind="uninit", launch=launch, kernel=kernel, arg=arg) | more


def unwritten_read(*, offset, bytes, **more):
    return dict(kind="uninit", function="read", offset=offset, bytes=bytes) | more


def leak(*, bytes):
    return dict(kind="leak", function="allocate", bytes=bytes)


def ramp(start, changes=None):
    return [(changes or {}).get(at, start + at) for at in range(64)]


# The second launch spoils what the first one wrote.
POKED = "ramp a 1 64; poke a 9 [nan|0]"

TABLE = {
    # Only 0 / 0 is a NaN. The third launch spreads it, which is no further finding.
    "nan_born": Row(
        "--check nan",
        "fill a 0; ramp b [-5|1] 64; divide a b c 64; scale c d 2 64",
        [nan(2, "divide", arg=2, element=5)],
        answer=answer(2, 3, reason="zero_by_zero", inputs=[0, 0]),
    ),
    "nan_born_in_place": Row(
        "--check nan",
        "fill a 1; put a 6 inf; put a 7 inf; put a 63 inf; add a [-inf|1] 64",
        [nan(1, "add", arg=0, element=6, amount=3)],
    ),
    "nan_born_in_doubles": Row(
        "--check nan", "fill a 0; poke_double a 31 [nan|1]", [nan(1, "poke_double", arg=0, element=31)]
    ),
    "nan_inherited": Row(
        "--check nan",
        "fill a 1; put a 17 [nan|2]; put a 40 [nan|2]; fill b 0; scale a b 2 64",
        [nan(1, "scale", arg=1, element=17, origin="inherited", amount=2)],
    ),
    "nan_inherited_through_a_copy": Row(
        "--check nan",
        "fill a 1; put a 17 [nan|2]; copy a b; fill c 0; scale b c 2 64",
        [nan(1, "scale", arg=1, element=17, origin="inherited")],
    ),
    # In the twin, the older NaN is never touched.
    "nan_far_from_an_older_one": Row(
        "--check nan", "fill a 1; put a 2 nan; poke a 50 [nan|3]", [nan(1, "poke", arg=0, element=50)]
    ),
    # 0x7fffffff is the NaN that an NVIDIA GPU makes.
    "made_nan_over_one_with_other_bits": Row(
        "--check nan", "fill a 1; put a 9 nan(1); poke a 9 [nan(0x3fffff)|3]", [nan(1, "poke", arg=0, element=9)]
    ),
    # Nothing shows whether the launch wrote it.
    "made_nan_over_the_same_bits": Row(
        "--check nan", "fill a nan(0x3fffff); [poke a 9 nan(0x3fffff)|ramp a 0 64]", [], INCOMPLETE
    ),
    "nan_in_a_padded_vector": Row(
        "--check nan --types poke:0=f32x3p", "fill a 1; poke a 22 [nan|0]", [nan(1, "poke", arg=0, element=5)]
    ),
    "nan_next_to_an_older_one": Row(
        "--check nan", "fill a 1; put a 8 nan; poke a 9 [nan|3]", [nan(1, "poke", arg=0, element=9)]
    ),
    # Nothing shows whether the launch wrote it.
    "nan_over_one_with_the_same_bits": Row("--check nan", "fill a nan; [poke a 9 nan|ramp a 0 64]", [], INCOMPLETE),
    # Float 22 is the third lane of element 5, and float 23 its padding.
    "nan_beside_padding": Row(
        "--check nan --types poke:0=f32x3p", "fill a 1; poke a [22|23] nan", [nan(1, "poke", arg=0, element=5)]
    ),
    "nan_ignored": Row(
        "--check nan --ignore nan:poke",
        "fill a 1; poke a 3 [nan|0]; poke a 30 [nan|0]",
        [nan(1, "poke", arg=0, element=3, expected=True, count=2)],
        CLEAN,
    ),
    "nan_behind_an_ignored_one": Row(
        "--check nan --ignore nan:poke",
        "fill a 0; poke a 3 [nan|0]; fill b 0; ramp c [-60|1] 64; divide b c d 64",
        [nan(1, "poke", arg=0, element=3, expected=True), nan(3, "divide", arg=2, element=60)],
    ),
    "inf_born": Row(
        "--check inf", "fill a 1; ramp b [-33|1] 64; divide a b c 64", [inf(2, "divide", arg=2, element=33)]
    ),
    # The largest float is 3.4e38, so 35 to 63 overflow.
    "inf_by_overflow": Row(
        "--check inf", "ramp a 0 64; scale a b [1e37|1e36] 64", [inf(2, "scale", arg=1, element=35, amount=29)]
    ),
    "inf_inherited": Row(
        "--check inf",
        "fill a 1; put a 12 [-inf|1]; fill b 0; scale a b 2 64",
        [inf(1, "scale", arg=1, element=12, origin="inherited")],
    ),
    "inf_then_nan": Row(
        "--check nan,inf",
        "fill a 1; ramp b [-7|1] 64; divide a b c 64; scale c d 0 64",
        [inf(2, "divide", arg=2, element=7), nan(3, "scale", arg=1, element=7)],
    ),
    "chain_from_an_overflow": Row(
        "--check nan",
        "ramp a 0 64; scale a b [1e37|1e36] 64; scale b c 1 64; scale c d 0 64; add d 1 64; read d 64",
        [nan(4, "scale", arg=1, element=35, amount=29)],
        answer=answer(4, 5, cause=2, reason="infinite_input", inputs=["inf"]),
    ),
    # The infinity at 3 gives 0, and the NaN at 20 is 0 / 0.
    "chain_beside_a_mask": Row(
        "--check nan",
        "fill a 0; ramp b [-20|1] 64; poke b 3 -inf; divide a b c 64",
        [nan(3, "divide", arg=2, element=20)],
        answer=answer(3, reason="zero_by_zero", inputs=[0, 0]),
    ),
    "chain_from_a_mask": Row(
        "--check nan",
        "fill a 1; poke a 3 [-inf|2]; divide a a c 64",
        [nan(2, "divide", arg=2, element=3)],
        answer=answer(2, cause=1, reason="inf_minus_inf", inputs=["-inf", "-inf"]),
    ),
    "chain_through_a_copy": Row(
        "--check nan",
        "fill a 1; poke a 9 [nan|0]; copy a b; fill a 1; fill c 1; scale b c 2 64",
        [nan(1, "poke", arg=0, element=9)],
        answer=answer(1, 2),
    ),
    "chain_absorbed": Row(
        "--check nan",
        "fill a 1; poke a 9 [nan|0]; ramp a 0 64",
        [nan(1, "poke", arg=0, element=9, fate="absorbed")],
        answer=answer(1, fate="absorbed"),
    ),
    "chain_read_back_and_overwritten": Row(
        "--check nan",
        "fill a 1; poke a 9 [nan|0]; read a 10; ramp a 0 64",
        [nan(1, "poke", arg=0, element=9)],
        answer=answer(1),
    ),
    # The read ends before the NaN.
    "chain_not_read_back": Row(
        "--check nan",
        "fill a 1; poke a 9 [nan|0]; read a 9; fill a 1; ramp b 0 64",
        [nan(1, "poke", arg=0, element=9, fate="absorbed")],
        answer=answer(1, fate="absorbed"),
    ),
    "chain_behind_a_self_test": Row(
        "--check nan",
        "fill t 1; poke t 0 [nan|0]; read t 1; fill a 0; fill c 0; ramp b [-5|1] 64; divide a b c 64",
        [nan(1, "poke", arg=0, element=0), nan(3, "divide", arg=2, element=5)],
        answer=answer(3, reason="zero_by_zero", inputs=[0, 0], others=[1]),
    ),
    "chain_before_one_that_dies": Row(
        "--check nan",
        "fill t 1; poke t 0 [nan|0]; fill a 0; fill c 0; ramp b [-5|1] 64; divide a b c 64; ramp c 0 64",
        [nan(1, "poke", arg=0, element=0), nan(3, "divide", arg=2, element=5, fate="absorbed")],
        answer=answer(1, others=[3]),
    ),
    "chain_born_twice_at_one_site": Row(
        "--check nan",
        "fill a 1; poke a 9 [nan|0]; fill a 1; ramp b 0 64; poke a 7 [nan|0]",
        [nan(1, "poke", arg=0, element=9, count=2)],
        answer=answer(3, others=[1]),
    ),
    # The second quotient takes the place of the first, with its NaN at another element.
    "chain_over_an_older_one": Row(
        "--check nan",
        "fill c 1; poke c 2 [nan|0]; fill a 0; ramp b [-5|1] 64; divide a b c 64",
        [nan(1, "poke", arg=0, element=2, fate="absorbed"), nan(3, "divide", arg=2, element=5)],
        answer=answer(3, reason="zero_by_zero", inputs=[0, 0], others=[1]),
    ),
    # The first quotient has 1 / 0 at 5, and the second 0 / 0 in the same place.
    "chain_over_an_older_infinity": Row(
        "--check nan",
        "fill a 1; ramp b [-5|1] 64; divide a b c 64; fill a 0; divide a b c 64",
        [nan(3, "divide", arg=2, element=5)],
        answer=answer(3, reason="zero_by_zero", inputs=[0, 0]),
    ),
    "inf_over_an_older_one": Row(
        "--check inf",
        "fill c 1; poke c 2 [inf|0]; fill a 1; ramp b [-5|1] 64; divide a b c 64",
        [inf(1, "poke", arg=0, element=2, fate="absorbed"), inf(3, "divide", arg=2, element=5)],
    ),
    # Launch 1 makes a mask that no later launch reads.
    "chain_from_an_overflow_after_an_unused_mask": Row(
        "--check nan",
        "fill a 1; poke a 3 -inf; fill b 1; put b 40 [1e38|1]; fill c 0; scale b c 1e9 64; fill d 1; divide c c d 64",
        [nan(3, "divide", arg=2, element=40)],
        answer=answer(3, cause=2, reason="inf_minus_inf", inputs=["inf", "inf"]),
    ),
    # The NaN at 3 is overwritten, and the one at 20 is 0 / 0.
    "chain_in_a_buffer_that_is_used_again": Row(
        "--check nan",
        "fill c 1; poke c 3 [nan|0]; fill a 0; ramp b [-20|1] 64; divide a b c 64; read c 64",
        [nan(1, "poke", arg=0, element=3, fate="absorbed"), nan(3, "divide", arg=2, element=20)],
        answer=answer(3, reason="zero_by_zero", inputs=[0, 0], others=[1]),
    ),
    "chain_out_of_scope": Row(
        "--check nan --kernels poke",
        "fill a 1; poke a 9 [nan|0]; add a 1 64",
        [nan(1, "poke", arg=0, element=9, fate="unknown")],
    ),
    # 3 * 34 is the first above 100. The launches behind it only pass those values on.
    "range": Row(
        "--max-abs 100",
        "fill a 0; fill b 0; ramp a 0 64; scale a b [3|1] 64; add b 1 64; scale b a -1 64",
        [large(2, "scale", arg=1, element=34, amount=30)],
    ),
    "range_is_no_infinity": Row(
        "--max-abs 1e6",
        "fill a 0; poke a 1 inf; poke a 2 nan; poke a 3 -1e6; poke a 4 [-1000001|0]",
        [large(4, "poke", arg=0, element=4)],
    ),
    # The bits of 1e-44 are 7, and those of this NaN are -1.
    "range_of_integers": Row(
        "--max-abs 6 --types poke:0=i32",
        "fill a 0; poke a 1 -nan(0x3fffff); poke a 5 [1e-44|0]",
        [large(2, "poke", arg=0, element=5)],
    ),
    "bounds_behind": Row("--check bounds", "ramp a 1 [70|64]", [bounds(1, "ramp", arg=0, offset=256)]),
    "bounds_before": Row("--check bounds", "fill a 0; poke a [-3|0] 1", [bounds(1, "poke", arg=0, offset=-12)]),
    "bounds_repeated": Row(
        "--check bounds",
        "fill a 0; poke a [66|63] 1; poke a [70|62] 1; poke a [-1|0] 1",
        [bounds(1, "poke", arg=0, offset=264, count=2), bounds(3, "poke", arg=0, offset=-4)],
    ),
    "uninit_input": Row(
        "--check uninit", "fill a 1; fill [a|b] 2; divide a b c 64", [unwritten_input(1, "divide", arg=1)]
    ),
    "uninit_read_back": Row(
        "--check uninit", "ramp a 0 [60|64]; read a 64", [unwritten_read(launch=1, offset=240, bytes=16)]
    ),
    "uninit_sum": Row(
        "--check uninit", "[|fill a 0;] add a 1 64; read a 10", [unwritten_read(launch=1, offset=0, bytes=40)]
    ),
    "leaks": Row("--check leaks", "fill a 0; scale a b 2 64; scale b c 2 64; [leak a; leak c|]", [leak(bytes=512)]),
    "all_checks_at_once": Row(
        "--check nan,inf,bounds,uninit,leaks",
        "ramp a 0 [65|64]; poke a 1 [inf|1]; poke a 2 [nan|2]; ramp b 0 [63|64]; read b 64; [leak b|]",
        [
            bounds(1, "ramp", arg=0, offset=256),
            inf(2, "poke", arg=0, element=1),
            nan(3, "poke", arg=0, element=2),
            unwritten_read(launch=4, offset=252, bytes=4),
            leak(bytes=256),
        ],
    ),
    "evidence": Row("--check nan", POKED, [nan(2, "poke", arg=0, element=9)], dumps={(2, 0): ramp(1, {9: NAN})}),
    "evidence_with_its_input": Row(
        "--check nan",
        "fill a 0; ramp b [-5|1] 64; divide a b c 64",
        [nan(2, "divide", arg=2, element=5)],
        dumps={(2, 0): [0] * 64, (2, 1): ramp(-5), (2, 2): [0] * 5 + [NAN] + [0] * 58},
    ),
    # The device keeps them before the next launches overwrite them.
    "evidence_that_is_overwritten": Row(
        "--check nan",
        "fill a 0; ramp b [-5|1] 64; divide a b c 64; ramp a 1 64; ramp b 1 64; add c 1 64",
        [nan(2, "divide", arg=2, element=5)],
        dumps={(2, 0): [0] * 64, (2, 1): ramp(-5), (2, 2): [0] * 5 + [NAN] + [0] * 58},
    ),
    "evidence_beside_hashes": Row(
        "--check nan --hash", POKED, [nan(2, "poke", arg=0, element=9)], dumps={(2, 0): ramp(1, {9: NAN})}
    ),
    "evidence_beside_other_dumps": Row(
        "--check nan --dump ramp",
        POKED,
        [nan(2, "poke", arg=0, element=9)],
        dumps={(1, 0): ramp(1), (2, 0): ramp(1, {9: NAN})},
        twin_dumps={(1, 0): ramp(1)},
    ),
    "two_threads_with_a_buffer_each": Row(
        "--check nan",
        "fill a 0; fill b 0; thread 40 add a 1 64; thread 1 poke b 9 [nan|0]; join",
        [nan(ITS_LAUNCH, "poke", arg=0, element=9)],
    ),
    # The first launch sets gputap's own kernel up, which can take longer than one thread waits for another.
    "two_threads_with_one_buffer": Row(
        "--check nan",
        "ramp a 0 64; wait; thread 40 add a 1 8; thread 1 poke a 40 [nan|0]; join",
        [nan(ITS_LAUNCH, "poke", arg=0, element=40)],
    ),
    # The kernel never follows it.
    "pointer_into_nothing": Row(
        "--dump beside",
        "ramp a 0 64; ramp b 1 64; beside a [nowhere|b] 7 0",
        [],
        CLEAN,
        dumps={(3, 0): ramp(0, {0: 7}), (3, 1): SKIPPED},
        twin_dumps={(3, 0): ramp(0, {0: 7}), (3, 1): ramp(1)},
    ),
}
