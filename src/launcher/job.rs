//! The parallel job that this launcher is one rank of.

use gputap_format::layout;

pub struct Job {
    /// The same in every rank. Two jobs can have the same one too: by default, torchrun names none.
    pub identity: String,
    pub rank: u32,
    /// The rank, and how often it was restarted.
    pub member: String,
}

impl Job {
    pub fn current() -> Option<Self> {
        let variable = |name: &str| std::env::var(name).ok();
        let rank = layout::rank(variable)?;
        let has = |name| variable(name).is_some();
        // Only what the innermost starter sets is sure to be equal in all of its ranks.
        let names: &[&str] = if variable("TORCHELASTIC_RUN_ID").is_some_and(|id| id != "none") {
            &["TORCHELASTIC_RUN_ID"]
        } else if has("RANK") {
            &["MASTER_PORT", "WORLD_SIZE"]
        } else if has("OMPI_COMM_WORLD_RANK") || has("PMIX_RANK") {
            &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_COMM_WORLD_SIZE"]
        } else if has("PMI_RANK") {
            &["PMI_JOBID", "PMI_SIZE"]
        } else {
            &["SLURM_STEP_ID"]
        };
        let pair = |name: &&str| Some(format!("{name}={}", variable(name)?));
        let identity = ["SLURM_JOB_ID"].iter().chain(names).filter_map(pair).collect::<Vec<_>>().join(" ");
        let restarts = |name| variable(name).and_then(|count| count.parse::<u32>().ok()).unwrap_or(0);
        let member =
            format!("rank{rank}.{}.{}", restarts("SLURM_RESTART_COUNT"), restarts("TORCHELASTIC_RESTART_COUNT"));
        Some(Self { identity, rank, member })
    }
}
