//! Opens a dump so that its floats can be searched, however much is known of its type.

use super::untyped::{self, Content};
use crate::analysis::cache::Cache;
use crate::analysis::{Reason, Typing, history};
use crate::data::{Dump, Element, Fields, Identity, Integrity, Invalid, Matches, Search, Shape};
use crate::run::Process;
use anyhow::Result;
use gputap_format::element::{Lanes, Number};
use gputap_format::guess::is_usual_nan;
use gputap_format::index::{Api, Buffer, TypeSource};
use gputap_format::text::shell_word;

#[derive(Clone)]
pub struct View<'a> {
    pub dump: Dump,
    layout: Layout<'a>,
}

#[derive(Clone, Copy)]
enum Layout<'a> {
    Typed,
    /// It may hold other data than floats, so only the usual NaNs count.
    Doubtful,
    Structs(Fields<'a>),
}

impl View<'_> {
    /// In structs, for an array of them.
    pub fn shape(&self) -> Shape {
        let Layout::Structs(fields) = self.layout else { return self.dump.shape };
        let size = fields.struct_bytes();
        Shape { width: self.dump.bytes() / size, height: 1, elemsize: size as u32 }
    }

    pub fn elements(&self) -> u64 {
        if let Layout::Structs(_) = self.layout { self.shape().width } else { self.dump.own_elements() }
    }

    pub fn type_text(&self) -> String {
        if let Layout::Structs(_) = self.layout { "struct".into() } else { self.dump.element.to_string() }
    }

    pub fn is_structs(&self) -> bool {
        matches!(self.layout, Layout::Structs(_))
    }

    pub fn has_floats(&self) -> bool {
        matches!(self.layout, Layout::Structs(_)) || self.dump.element.number.is_float()
    }

    /// Values that have the same bits in `earlier` do not count.
    pub fn search(&self, search: Search, earlier: Option<&Dump>) -> Result<Matches> {
        match self.layout {
            Layout::Typed => search.run(&self.dump, earlier),
            Layout::Doubtful => Search { only: search.only.or(Some(is_usual_nan)), ..search }.run(&self.dump, earlier),
            Layout::Structs(fields) => fields.search(&self.dump, search, earlier),
        }
    }

    /// The value of an element that was found. Of a struct, that of the guilty field, with its name.
    pub fn found_at(&self, element: u64, what: Invalid, earlier: Option<&Dump>) -> Result<(Option<String>, Element)> {
        if let Layout::Structs(fields) = self.layout
            && let Some((name, value)) = fields.matching(&self.dump, element, what.into(), earlier)?
        {
            return Ok((Some(name), value));
        }
        Ok((None, self.dump.element_at(element)?))
    }

    /// Another dump of the same memory, read in the same way.
    pub fn with_bytes_of(&self, other: Dump) -> Result<Self> {
        let bytes = other.flattened().truncated(self.dump.bytes());
        let dump = if let Layout::Structs(_) = self.layout { bytes } else { bytes.with_type(self.dump.element)? };
        Ok(Self { dump: dump.laid_out_like(&self.dump), layout: self.layout })
    }
}

/// Makes the views of one process's dumps.
pub struct Viewer<'a> {
    process: &'a Process,
    typing: &'a Typing,
    integrity: &'a Integrity,
    what: Invalid,
    knows_tensors: bool,
    contents: Cache<(Option<Identity>, bool), Content>,
    matches: Cache<(Option<Identity>, bool), Matches>,
}

impl<'a> Viewer<'a> {
    pub fn new(process: &'a Process, typing: &'a Typing, integrity: &'a Integrity, what: Invalid) -> Self {
        let knows_tensors = history::knows_tensors(process);
        Self { process, typing, integrity, what, knows_tensors, contents: Cache::default(), matches: Cache::default() }
    }

    /// With `may_hold_garbage`, no dump shows what its memory held before it was first used for floats.
    pub fn open<'b>(&self, buffer: &'b Buffer, may_hold_garbage: bool) -> Result<View<'b>, Reason> {
        if buffer.parts.is_empty() {
            return Err(match &buffer.skipped {
                Some(_) => Reason::skipped("skipped", buffer),
                None => Reason::gap("only hashed", "record again with --dump '*' or --check nan"),
            });
        }
        let unreadable = |error| Reason::unreadable(&error);
        let dump = self.typing.open(self.process, buffer);
        if let Ok(dump) = &dump
            && dump.type_source.is_some_and(|source| !source.is_guess())
        {
            // This search is due anyway, and so the dump is read only once.
            let search = || self.integrity.search_ahead(dump, self.what.into());
            self.matches.get((dump.identity(), false), search).map_err(unreadable)?;
        }
        self.integrity.check(self.process, buffer).map_err(unreadable)?;
        let dump = dump.map_err(|error| Reason::gap(format!("{error:#}"), "correct the rule"))?;
        if let Some(structure) = &buffer.structure
            && !self.typing.has_rule(self.process, buffer)
            && buffer.type_source != Some(TypeSource::Rule)
        {
            let fields = Fields::of(structure).map_err(unreadable)?;
            return Ok(View { dump: dump.flattened(), layout: Layout::Structs(fields) });
        }
        let is_declared_bytes = is_declared_bytes(&dump);
        if !is_declared_bytes && self.is_settled(buffer, &dump) {
            return self.typed(dump, may_hold_garbage).map_err(unreadable);
        }
        match buffer.built_for.map(|element| element.number) {
            Some(number) if number.is_float() => {
                return Ok(View {
                    dump: untyped::read_as(&dump, number).map_err(unreadable)?,
                    layout: Layout::Doubtful,
                });
            }
            Some(_) => return Ok(View { dump: dump.flattened(), layout: Layout::Typed }),
            None => {}
        }
        if buffer.inexact && self.knows_tensors {
            return Err(Reason::stated("a framework's scratch memory"));
        }
        let judge = || untyped::content(&dump, is_declared_bytes);
        match self.contents.get((dump.identity(), is_declared_bytes), judge).map_err(unreadable)? {
            Content::Floats(number) if dump.element == number.into() => Ok(View { dump, layout: Layout::Doubtful }),
            Content::Floats(number) => {
                Ok(View { dump: untyped::read_as(&dump, number).map_err(unreadable)?, layout: Layout::Doubtful })
            }
            Content::NoFloats if dump.element.number.is_float() => {
                Ok(View { dump: dump.flattened(), layout: Layout::Typed })
            }
            Content::NoFloats => Ok(View { dump, layout: Layout::Typed }),
            Content::Unclear(_) if buffer.inexact => Err(Reason::stated("estimated extents of unknown type")),
            Content::Unclear(number) => Err(self.unclear(buffer, number)),
        }
    }

    /// What the user, a framework or an image's format says is taken at its word. A kernel's declaration is not.
    fn typed(&self, dump: Dump, may_hold_garbage: bool) -> Result<View<'static>> {
        let is_declared = matches!(dump.type_source, Some(TypeSource::ArgumentInfo | TypeSource::Signature));
        let view = View { dump, layout: Layout::Typed };
        if !is_declared || self.search(&view)?.count == 0 || untyped::trusts_payloads(&view.dump, may_hold_garbage)? {
            return Ok(view);
        }
        Ok(View { layout: Layout::Doubtful, ..view })
    }

    /// The dump with no regard to its type.
    pub fn bytes_of(&self, buffer: &Buffer) -> Result<Dump> {
        self.integrity.check(self.process, buffer)?;
        Dump::of_buffer(self.process, buffer)
    }

    /// On CUDA the preload guesses from the kernel's name and from the bytes that the launch changed, which in a pool is
    /// better than what a dump shows.
    fn is_settled(&self, buffer: &Buffer, dump: &Dump) -> bool {
        let is_cuda = || self.process.launches.info(buffer.launch).is_some_and(|launch| launch.api == Api::Cuda);
        match dump.type_source {
            None => false,
            Some(source) if source.is_guess() => (buffer.inexact || dump.element.number.is_float()) && is_cuda(),
            Some(_) => true,
        }
    }

    fn unclear(&self, buffer: &Buffer, number: Number) -> Reason {
        let kernel = self.process.launches.kernel_of(buffer.launch).and_then(|id| self.process.kernels.get(&id));
        let plain_name = kernel.map_or("*", |kernel| kernel.spellings()[3]);
        let rule = shell_word(&format!("{plain_name}:{}={}", buffer.arg_text(), number.name()));
        let remedy = format!("name its type with --types {rule}, or with u8 in place of {}", number.name());
        Reason::gap("of unknown type, with bits that may be NaNs", remedy)
    }

    /// All matches, leftovers included.
    pub fn search(&self, view: &View) -> Result<Matches> {
        let search = || view.search(self.what.into(), None);
        match view.layout {
            // Equal bytes may be other structs.
            Layout::Structs(_) => search(),
            layout => self.matches.get((view.dump.identity(), matches!(layout, Layout::Doubtful)), search),
        }
    }
}

/// Kernels take any data as `uchar*`, to count offsets in bytes. All of OpenCV's do.
fn is_declared_bytes(dump: &Dump) -> bool {
    matches!(dump.type_source, Some(TypeSource::ArgumentInfo | TypeSource::Signature))
        && matches!((dump.element.number, dump.element.lanes), (Number::U8 | Number::I8, Lanes::Packed(1)))
}
