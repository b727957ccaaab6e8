//! `launch.h`: one launch in the types of `common.h`.

use super::{Files, Program};
use crate::replay::Recipe;
use crate::replay::code::Form;
use crate::replay::memory::{Buffer, Kind, Memory, image_region};
use gputap_format::index::{Arg, ArgValue, LaunchAttribute};
use gputap_format::text::printable;

pub fn launch(recipe: &Recipe, program: &Program, files: &[Files]) -> String {
    let (launch, memory) = (recipe.launch, &recipe.memory);
    let regions = (0..memory.regions.len()).map(|at| region(memory, at));
    let buffers = memory.buffers.iter().zip(files).map(|(it, files)| buffer(it, memory.access(it), files));
    let arguments = launch.args.iter().enumerate().map(|(at, it)| argument(it, memory.of_argument(at)));
    let function_attributes = recipe.capture.function_attributes.iter();
    let function_attributes = function_attributes.map(|(id, value)| format!(".id = {id}, .value = {value}"));
    let attribute = |it: &LaunchAttribute| format!(".id = {}, .value = {}", it.id, string(&it.value));
    let tables = [
        table("Region", "regions", regions),
        table("Buffer", "buffers", buffers),
        table("Argument", "arguments", arguments),
        table("FunctionAttribute", "function_attributes", function_attributes),
        table("LaunchAttribute", "launch_attributes", recipe.launch_attributes().map(attribute)),
    ];
    let form = match program.form {
        Form::OpenClSource => "SOURCE",
        Form::OpenClIntermediate => "INTERMEDIATE",
        Form::OpenClBinary | Form::CudaModule => "BINARY",
    };
    let fields = [
        ("title", shown(&recipe.title())),
        ("device", string(&recipe.capture.device)),
        ("code", string(program.file)),
        ("form", form.into()),
        ("options", string(program.options)),
        ("kernel", string(recipe.symbol.as_bytes())),
        ("dimensions", launch.global.len().to_string()),
        ("global", numbers(&launch.global)),
        ("local", numbers(&launch.local)),
        ("offset", numbers(&launch.global_offset)),
        ("shared_bytes", launch.shared_bytes.to_string()),
        ("unfinished", recipe.unfinished.to_string()),
        ("assumed", recipe.assumed.as_ref().map_or("NULL".into(), |assumed| shown(&assumed.lines.join("; ")))),
    ];
    let fields: String = fields.iter().map(|(name, value)| format!("    .{name} = {value},\n")).collect();
    let (tables, members): (String, String) = tables.into_iter().unzip();
    format!(
        "/* The recorded launch. */\n#include \"common.h\"\n\n{tables}static const Launch launch = {{\n{fields}{members}}};\n"
    )
}

/// An array's definition, and the members of `Launch` that refer to it. C has no empty arrays.
fn table(c_type: &str, name: &str, rows: impl Iterator<Item = String>) -> (String, String) {
    let rows: Vec<_> = rows.map(|row| format!("    {{{row}}},\n")).collect();
    if rows.is_empty() {
        return Default::default();
    }
    let members = format!("    .{name} = {name},\n    .{}_count = {},\n", name.trim_end_matches('s'), rows.len());
    (format!("static {c_type} {name}[] = {{\n{}}};\n\n", rows.concat()), members)
}

fn region(memory: &Memory, position: usize) -> String {
    let (region, read_only, flags) = (&memory.regions[position], memory.is_read_only(position), memory.flags(position));
    let kind = match &region.kind {
        Kind::Buffer(_) => "BUFFER".into(),
        Kind::Image(_) => "IMAGE".into(),
        Kind::Addressed => "ADDRESSED".into(),
        Kind::Variable(symbol) => format!("VARIABLE, .symbol = {}", string(symbol)),
    };
    let recorded = if region.has_address() { format!(", .recorded = {:#x}", region.start) } else { String::new() };
    format!(".kind = {kind}, .bytes = {}, .read_only = {read_only}, .flags = {flags:#x}{recorded}", region.bytes)
}

fn buffer(buffer: &Buffer, access: u64, files: &Files) -> String {
    let element = buffer.after.as_ref().unwrap_or(&buffer.before).element;
    let mut fields = format!(
        ".title = {}, .region = {}, .offset = {}, .bytes = {}, .element_bytes = {}, .used_bytes = {},\n     .access = {access}, .before = {}, .after = {}",
        shown(&buffer.title),
        buffer.region,
        buffer.offset,
        buffer.info.bytes,
        element.size(),
        element.used_lanes() * element.number.size(),
        string(&files.before),
        files.after.as_ref().map_or("NULL".into(), string),
    );
    if let Some(image) = &buffer.info.image {
        fields += &format!(
            ",\n     .image = {{.type = {:#x}, .order = {:#x}, .channel_type = {:#x}, .sizes = {}, .region = {}}}",
            image.image_type,
            image.channel_order,
            image.channel_type,
            numbers(&[image.width, image.height, image.depth, image.layers]),
            numbers(&image_region(image)),
        );
    }
    fields
}

fn argument(arg: &Arg, buffer: Option<usize>) -> String {
    let value = match (&arg.value, buffer) {
        (ArgValue::Bytes { hex, .. }, _) => {
            let lines = hex
                .chunks(16)
                .map(|line| line.iter().map(|byte| format!("{byte:#04x}")).collect::<Vec<_>>().join(", "));
            let bytes = lines.collect::<Vec<_>>().join(",\n        ");
            format!("VALUE, .bytes = {}, .value = (unsigned char[]){{{bytes}}}", hex.len())
        }
        (ArgValue::Memory(_), Some(buffer)) => format!("MEMORY, .buffer = {buffer}"),
        (ArgValue::Local(bytes), _) => format!("LOCAL, .bytes = {bytes}u"),
        (ArgValue::Sampler { normalized, addressing, filter }, _) => {
            format!("SAMPLER, .normalized = {normalized}, .addressing = {addressing:#x}, .filter = {filter:#x}")
        }
        _ => "NO_MEMORY".into(),
    };
    let declaration: Vec<_> = [&arg.type_name, &arg.name].into_iter().flatten().map(String::as_str).collect();
    let name =
        if declaration.is_empty() { String::new() } else { format!(".name = {}, ", shown(&declaration.join(" "))) };
    format!("{name}.kind = {value}")
}

fn numbers(values: &[u64]) -> String {
    let values: Vec<_> = values.iter().map(u64::to_string).collect();
    format!("{{{}}}", if values.is_empty() { "0".into() } else { values.join(", ") })
}

/// A literal that the reproducer prints.
fn shown(text: &str) -> String {
    string(&*printable(text))
}

/// A C string literal. An octal escape ends after three digits, unlike a hexadecimal one, and `?` could start a trigraph.
fn string(text: impl AsRef<[u8]>) -> String {
    let escaped = |&byte: &u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.as_ref().iter().map(escaped).collect::<String>())
}
