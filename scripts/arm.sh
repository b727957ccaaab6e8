# Sourced by the scripts that build for aarch64 on x86-64.
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

triple=aarch64-unknown-linux-gnu
arm=$target/arm
# Build scripts run here, whatever `cc` is on PATH.
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=/usr/bin/cc

has_arm_rust() { [[ -d $(rustc --print target-libdir --target $triple) ]]; }

can_get_arm_rust() { has_arm_rust || command -v micromamba >/dev/null; }

# Puts a Rust that has Arm's standard library on PATH: the machine's own, or else conda-forge's.
need_arm_rust() {
    has_arm_rust && return
    if [[ ! -x $arm/rust/bin/cargo ]]; then
        can_get_arm_rust || { echo "First run: rustup target add $triple" >&2; exit 1; }
        micromamba create -q -y -p "$arm/rust" -c conda-forge rust=1.94.0 "rust-std-$triple=1.94.0"
    fi
    PATH=$arm/rust/bin:$PATH
}
