//! Takes little-endian fields off the front of untrusted bytes.

use super::Name;
use gputap_specs::Kind;

pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Bytes behind a 16-bit length.
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        let length = self.u16()?;
        self.0.split_off(..usize::from(length))
    }

    pub fn text(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.counted()?).into())
    }

    pub fn name(&mut self) -> Option<Name> {
        let kind = Kind::ALL.get(usize::from(self.u8()?)).copied().unwrap_or(Kind::Object);
        Some(Name { kind, serial: self.u32()? })
    }
}

/// The inverse of [`Cursor::counted`]. What does not fit is cut.
pub(super) fn put_counted(out: &mut Vec<u8>, bytes: &[u8]) {
    let length = bytes.len().min(u16::MAX.into());
    out.extend_from_slice(&(length as u16).to_le_bytes());
    out.extend_from_slice(&bytes[..length]);
}
