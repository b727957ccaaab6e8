//! `--exact-extents`: the frameworks' own ways to turn their memory pools off.

use super::Environment;
use crate::output::say;
use anyhow::Result;
use gputap_format::hash::Hash;

const SWITCHES: [(&str, &str, &str); 2] = [
    ("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async", "JAX"),
    ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", "PyTorch, which is then slower and cannot capture graphs"),
];

/// CuPy's switch is a call, not a variable.
const CUPY_HOOK: &[u8] = include_bytes!("sitecustomize.py");

/// A variable that the user has set stays as it is.
pub fn turn_on(environment: &mut Environment) -> Result<()> {
    for (name, value, framework) in SWITCHES {
        match environment.get(name) {
            Some(own) if own != value => say(&format!("--exact-extents left your {name}={own:?}")),
            _ => {
                environment.set(name, value);
                say(&format!("--exact-extents set {name}={value} for {framework}"));
            }
        }
    }
    let mut folder = crate::cache::store(&format!("{}/sitecustomize.py", Hash::of(CUPY_HOOK)), CUPY_HOOK)?;
    folder.pop();
    environment.prepend("PYTHONPATH", folder, ":");
    environment.set(gputap_format::settings::CUPY_POOL_OFF, "1");
    say("--exact-extents set a hook on PYTHONPATH that calls cupy.cuda.set_allocator(None) for CuPy");
    Ok(())
}
