"""What the tests of PyTorch, JAX, Triton and CuPy share."""

import sys

from harness import Row, Run, Word, python

# Tuning takes seconds, and may choose other kernels each time.
UNTUNED_JAX = {"XLA_FLAGS": "--xla_gpu_autotune_level=0"}
HEALTHY = {
    "torch transformers": "bert gpt2_with_a_scaler t5 generation",
    "torch peft": "lora",
    "torch timm": "resnet efficientnet swin",
    "torch": "recurrent compiled sparse fourier solvers orderings",
    "cupy": "cupy_science",
    "jax": "jax_science",
    "diffrax": "differential_equations",
}
# Each program of healthy.py, with the modules that it needs.
HEALTHY_PROGRAMS = [(name, needs) for needs, names in HEALTHY.items() for name in names.split()]


def two_ranks(name: str = "torch_ranks.py") -> list[Word]:
    _, script = python(name, needs="torch")
    torchrun = [sys.executable, "-m", "torch.distributed.run"]
    return [*torchrun, "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", script]


def markers(run: Run) -> list[int]:
    """The launches of `marker()`."""
    return [launch["launch"] for launch in run.launches() if "spin_kernel" in launch["kernel"]]


def dumps_by_address(run: Run) -> dict[int, list[Row]]:
    """The rows of `dumps` that start at each address, one for each launch, in order."""

    def key(row: Row) -> tuple[object, ...]:
        return row["launch"], row["arg"], row.get("arg_offset"), row["when"]

    addresses = {key(buffer): buffer["address"] for buffer in run.events("buffer") if "address" in buffer}
    found: dict[int, dict[int, Row]] = {}
    for dump in run.json("dumps"):
        found.setdefault(addresses.get(key(dump), 0), {}).setdefault(dump["launch"], dump)
    return {address: list(dumps.values()) for address, dumps in found.items()}
