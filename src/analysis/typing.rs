//! Opens a run's dumps with the types that the user gives now.

use crate::data::Dump;
use crate::run::Process;
use anyhow::{Context, Result};
use gputap_format::element::ElementType;
use gputap_format::index::Buffer;
use gputap_format::settings::TypeRule;

#[derive(Clone, Default, clap::Args)]
pub struct Typing {
    /// The elements' type: f32, bf16, e4m3, i64, u8x4, c64... In a whole run, for buffers without a certain type
    #[arg(long = "type", value_name = "TYPE")]
    pub element: Option<ElementType>,
    /// Types and shapes for a run's buffers, as for `gputap run`: kernel-glob:arg=f32[WxH]
    #[arg(long = "types", value_name = "RULES", value_parser = TypeRule::parse_list)]
    pub rules: Option<std::vec::Vec<TypeRule>>,
}

impl Typing {
    /// A rule comes first, then a certain type in the index, then `--type` where it fits, then the index's guess. The
    /// gaps of a view read as zeros.
    pub fn open(&self, process: &Process, buffer: &Buffer) -> Result<Dump> {
        let dump = Dump::of_buffer(process, buffer)?.without_gaps();
        if let Some(rule) = self.rule(process, buffer) {
            return apply(rule, dump).context("a rule of --types does not fit");
        }
        let given = self.element.filter(|_| dump.type_source.is_none() || dump.is_guess());
        Ok(given.and_then(|element| dump.clone().with_type(element).ok()).unwrap_or(dump))
    }

    pub fn has_rule(&self, process: &Process, buffer: &Buffer) -> bool {
        self.rule(process, buffer).is_some()
    }

    /// Says on standard error which rules of `--types` match no buffer of the run.
    pub fn say_unmatched(&self, run: &crate::run::Run) {
        for line in self.rules.iter().flatten().filter_map(|rule| run.unmatched_reading_rule(rule)) {
            crate::output::say(&gputap_format::text::printable(&line));
        }
    }

    fn rule(&self, process: &Process, buffer: &Buffer) -> Option<&TypeRule> {
        let rules = self.rules.as_ref()?;
        let launch = process.launches.info(buffer.launch)?;
        let kernel = process.kernels.get(&launch.kernel)?;
        let name = launch.args.get(buffer.arg as usize).and_then(|arg| arg.name.as_deref());
        let matches = |rule: &&TypeRule| {
            rule.arg.matches(buffer.arg, buffer.arg_offset, name) && rule.kernels.matches(&kernel.spellings())
        };
        rules.iter().rfind(matches)
    }
}

/// As when recording, a rule's shape also ends the buffer.
fn apply(rule: &TypeRule, dump: Dump) -> Result<Dump> {
    let Some((width, height)) = rule.shape else { return dump.retyped(rule.element) };
    let bytes = (width * height).saturating_mul(rule.element.size() as u64);
    dump.flattened().truncated(bytes).with_type(rule.element)?.with_shape(width, height)
}
