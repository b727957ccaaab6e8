//! The function and the source line of an address in a module's machine code.

use gimli::{DebugLine, DebugLineOffset, EndianSlice, IncompleteLineProgram};
use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use std::path::Path;

type Slice<'a> = EndianSlice<'a, gimli::LittleEndian>;

fn sections(image: &[u8]) -> Option<SectionTable<'_, FileHeader64<LE>>> {
    FileHeader64::<LE>::parse(image).ok()?.sections(LE, image).ok()
}

pub fn function_at(image: &[u8], address: u64) -> Option<String> {
    let symbols = sections(image)?.symbols(LE, image, SHT_SYMTAB).ok()?;
    let around =
        symbols.iter().filter(|it| it.st_type() == STT_FUNC && address.wrapping_sub(it.st_value(LE)) < it.st_size(LE));
    // The compiler's own helpers have symbols inside their kernel's.
    let outermost = around.max_by_key(|symbol| symbol.st_size(LE))?;
    Some(String::from_utf8_lossy(symbols.symbol_name(LE, outermost).ok()?).into())
}

/// Line tables come with no other debug information, so they are read one after the other.
pub fn line_at(image: &[u8], address: u64) -> Option<String> {
    let bytes = sections(image)?.section_by_name(LE, b".debug_line")?.1.data(LE, image).ok()?;
    let (tables, mut offset) = (DebugLine::new(bytes, gimli::LittleEndian), 0);
    while let Ok(table) = tables.program(DebugLineOffset(offset), 8, None, None) {
        offset += table.header().unit_length() + usize::from(table.header().format().initial_length_size());
        if let Some(line) = find_in(table, address) {
            return Some(line);
        }
    }
    None
}

fn find_in(table: IncompleteLineProgram<Slice>, address: u64) -> Option<String> {
    let (mut rows, mut previous) = (table.rows(), None::<gimli::LineRow>);
    while let Some((header, row)) = rows.next_row().ok()? {
        if let Some(found) = previous.filter(|previous| (previous.address()..row.address()).contains(&address)) {
            let file = found.file(header)?;
            let text = |value| {
                if let gimli::AttributeValue::String(text) = value { Some(Slice::to_string_lossy(&text)) } else { None }
            };
            let folder = file.directory(header).and_then(text).unwrap_or_default();
            return Some(format!(
                "{}:{}",
                Path::new(&*folder).join(&*text(file.path_name())?).display(),
                found.line()?
            ));
        }
        previous = Some(*row).filter(|row| !row.end_sequence());
    }
    None
}
