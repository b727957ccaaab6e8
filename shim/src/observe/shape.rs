//! Gives a buffer its element type, width and height.

use crate::gaps;
use gputap_format::index::Concern;
use gputap_format::index::{Buffer, Kernel, TypeSource};

/// Applies the user's rule for this argument, if there is one. A rule's shape also ends the buffer, which suits a pool.
pub fn apply_rule(buffer: &mut Buffer, kernel: &Kernel, arg_name: Option<&str>) {
    let Some(rule) = super::type_rules::find(buffer, kernel, arg_name) else { return };
    let size = rule.element.size() as u64;
    let wanted = rule.shape.map(|(width, height)| (width * height).saturating_mul(size));
    let fits = match (&buffer.image, wanted) {
        (Some(_), _) => size == u64::from(buffer.elemsize),
        (None, Some(bytes)) => bytes <= buffer.bytes,
        (None, None) => buffer.bytes.is_multiple_of(size),
    };
    if !fits {
        let (element, arg, bytes) = (rule.element, buffer.arg_text(), buffer.bytes);
        return gaps::report(&[Concern::Values], "correct the rule in --types", || {
            format!(
                "GPUTAP_TYPES: the rule with {element} does not fit argument {arg} of {}, which has {bytes} bytes",
                kernel.name
            )
        });
    }
    if buffer.element != Some(rule.element) || rule.shape.is_some() {
        buffer.layout = None;
    }
    (buffer.element, buffer.type_source) = (Some(rule.element), Some(TypeSource::Rule));
    if let (None, Some((width, height)), Some(bytes)) = (&buffer.image, rule.shape, wanted) {
        (buffer.width, buffer.height, buffer.bytes, buffer.inexact) = (width, height, bytes, false);
    }
}

/// Fills in what is still open once the type and the size are final. `work_items` is the launch's size in threads.
pub fn complete(buffer: &mut Buffer, work_items: &[u64]) {
    if buffer.image.is_some() {
        return;
    }
    // No byte is left out to make a type fit.
    if buffer.element.is_some_and(|element| !buffer.bytes.is_multiple_of(element.size() as u64)) {
        (buffer.element, buffer.type_source) = (None, None);
    }
    buffer.elemsize = buffer.element.map_or(1, |element| element.size() as u32);
    let elements = buffer.bytes / u64::from(buffer.elemsize);
    if buffer.sound_layout().is_none() {
        buffer.layout = None;
    }
    if buffer.width * buffer.height != elements {
        (buffer.width, buffer.height) = match *work_items {
            [width, height] | [width, height, 1] if width.checked_mul(height) == Some(elements) => (width, height),
            _ => (elements, 1),
        };
    }
}
