//! The code to run: what the run kept, or what the user brings instead.

use super::headers::Headers;
use super::{Lacking, remark};
use crate::run::Process;
use anyhow::{Context, Result, bail, ensure};
use gputap_format::image;
use gputap_format::index::{Api, Capture, Program};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Edits {
    /// Use this code instead: OpenCL C, or for CUDA a PTX, cubin or fatbin file
    #[arg(long, value_name = "FILE")]
    source: Option<PathBuf>,
    /// OpenCL build options, added after the recorded ones
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    options: Option<String>,
    /// Leave the recorded OpenCL build options out
    #[arg(long)]
    no_recorded_options: bool,
    /// Read the OpenCL source's headers as they are now, instead of the run's copies
    #[arg(long)]
    current_headers: bool,
    /// Run the OpenCL binary that the program ran, instead of building its source
    #[arg(long, conflicts_with_all = ["source", "options", "no_recorded_options", "current_headers"])]
    binary: bool,
}

impl Edits {
    pub fn brings_code(&self) -> bool {
        self.source.is_some()
    }

    /// Whether the kernel may compute something else than it did.
    pub fn changes_code(&self) -> bool {
        self.brings_code() || self.changes_options()
    }

    fn changes_options(&self) -> bool {
        self.options.is_some() || self.no_recorded_options || self.current_headers
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    OpenClSource,
    OpenClIntermediate,
    OpenClBinary,
    CudaModule,
}

pub struct Code {
    pub form: Form,
    pub bytes: Vec<u8>,
    pub options: String,
    /// The user brought it.
    pub is_edited: bool,
    /// What the source includes.
    pub headers: Headers,
    /// The binary of an unchanged source, for when that cannot be built as it was.
    pub fallback: Option<Vec<u8>>,
}

impl Code {
    pub fn of(process: &Process, api: Api, capture: &Capture, edits: &Edits) -> Result<Self> {
        let program = process.programs.iter().find(|program| Some(program.id) == capture.program);
        let program = program.cloned().unwrap_or_default();
        match api {
            Api::OpenCl => Self::opencl(process, &program, &capture.device, edits),
            Api::Cuda => Self::cuda(process, &program, edits),
            Api::Other(name) => anyhow::bail!("a launch on {name} needs a later version of gputap"),
        }
    }

    fn opencl(process: &Process, program: &Program, device: &str, edits: &Edits) -> Result<Self> {
        let recorded = if edits.no_recorded_options { "" } else { &program.options };
        let directory = if program.directory.is_empty() { &process.info.directory } else { &program.directory };
        let recorded = with_absolute_includes(recorded, directory);
        let mut options = format!("{recorded} {}", edits.options.as_deref().unwrap_or_default()).trim().to_owned();
        let changes_options = edits.changes_options();
        let build = program.builds.iter().filter(|build| build.binary.is_some()).min_by_key(|it| it.device != device);
        let binary = build.and_then(|build| build.binary.as_deref());
        let kept = |name: &str| read(&process.file(name)?);
        let (form, bytes) = match (&edits.source, &program.source, &program.il, binary) {
            (Some(path), ..) => (Form::OpenClSource, read(path)?),
            (_, Some(source), ..) if !edits.binary => (Form::OpenClSource, kept(source)?),
            (_, _, Some(il), _) if !edits.binary => (Form::OpenClIntermediate, kept(il)?),
            (.., Some(binary)) => {
                ensure!(
                    !changes_options,
                    "build options and headers need a source, and the run has only a binary; give --source"
                );
                (Form::OpenClBinary, kept(binary)?)
            }
            _ if edits.binary => bail!("the run holds no binary of its program"),
            _ => bail!(Lacking::new("the run does not hold its program", "give the source with --source")),
        };
        let mut headers = Headers::default();
        if form == Form::OpenClSource {
            if !edits.current_headers {
                headers = Headers::of(process, program, &bytes);
            }
            // Drivers look for headers in the working directory, and the program's need not be ours.
            if headers.lack_some_of(&bytes) && !directory.is_empty() && !directory.contains(char::is_whitespace) {
                options += &format!(" -I{directory}");
            }
        }
        let unchanged = edits.source.is_none() && !changes_options && form != Form::OpenClBinary;
        Ok(Self {
            form,
            bytes,
            options,
            is_edited: edits.brings_code(),
            headers,
            fallback: binary.filter(|_| unchanged).and_then(|name| kept(name).ok()),
        })
    }

    /// The code that comes closest to what ran: where the headers are in doubt, the binary, on a device that takes it.
    pub fn most_faithful(&self, takes_binary: bool) -> (Form, &[u8]) {
        if let Some(doubt) = &self.headers.doubt {
            let cannot = format!("cannot use the headers that the run's build saw: {doubt}");
            if let Some(binary) = self.fallback.as_ref().filter(|_| takes_binary) {
                remark(&format!("{cannot}; using the recorded binary"));
                return (Form::OpenClBinary, binary);
            }
            remark(&format!("{cannot}; some are read as they are now, and may have changed"));
        }
        self.headers.remark_on_changes();
        (self.form, &self.bytes)
    }

    fn cuda(process: &Process, program: &Program, edits: &Edits) -> Result<Self> {
        ensure!(
            edits.options.is_none() && !edits.no_recorded_options && !edits.current_headers && !edits.binary,
            "it is a CUDA launch, and --options, --no-recorded-options, --current-headers and --binary are for OpenCL"
        );
        let path = match (&edits.source, &program.image) {
            (Some(path), _) => path.clone(),
            (_, Some(image)) => process.file(image)?,
            _ => bail!(Lacking::new(
                "the run does not hold its module",
                "give a PTX, cubin or fatbin file with --source"
            )),
        };
        let (mut bytes, shown) = (read(&path)?, path.display());
        ensure!(
            image::Kind::of(&bytes).is_some(),
            "{shown} is no PTX, cubin or fatbin file; `nvcc -cubin -arch=native` makes one from a source"
        );
        // The driver is given no length: PTX ends with a NUL, and the others are read as far as their headers say.
        bytes.push(0);
        let read_bytes = |at: u64, to: &mut [u8]| {
            let (at, known) = (at as usize, bytes.len().saturating_sub(at as usize).min(to.len()));
            to.fill(0);
            to[..known].copy_from_slice(&bytes[at.min(bytes.len())..][..known]);
            known > 0
        };
        let whole = image::locate(0, read_bytes).is_some_and(|range| range.end < bytes.len() as u64);
        ensure!(whole, "{shown} is cut short");
        bytes.pop();
        Ok(Self {
            form: Form::CudaModule,
            bytes,
            options: String::new(),
            is_edited: edits.brings_code(),
            headers: Headers::default(),
            fallback: None,
        })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!bytes.is_empty(), "{} is empty", path.display());
    Ok(bytes)
}

/// A relative `-I` meant a folder under the program's working directory, which need not be ours.
fn with_absolute_includes(options: &str, directory: &str) -> String {
    // Drivers do not agree on how to quote a space.
    if directory.is_empty() || directory.contains(char::is_whitespace) {
        return options.into();
    }
    let mut follows_flag = false;
    let rewrite = |word: &str| {
        let (flag, path) = match word.strip_prefix("-I") {
            Some(path) => ("-I", path),
            None if follows_flag => ("", word),
            None => return word.to_owned(),
        };
        follows_flag = path.is_empty();
        if path.is_empty() || path.starts_with(['/', '"', '\'']) {
            word.into()
        } else {
            format!("{flag}{directory}/{path}")
        }
    };
    options.split(' ').map(rewrite).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_relative_include_folders_change() {
        let options = r#"-Iinc -D A=b -I  ../x -I/usr -I "a b" -DI=-Ix"#;
        assert_eq!(with_absolute_includes(options, "/p"), r#"-I/p/inc -D A=b -I  /p/../x -I/usr -I "a b" -DI=-Ix"#);
    }
}
