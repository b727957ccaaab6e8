//! Reads a dump file from the format's description, sharing no code with what it tests.

use std::path::Path;

#[derive(Debug, PartialEq)]
pub struct Dump {
    pub width: u32,
    pub height: u32,
    pub elemsize: u32,
    pub bytes: Vec<u8>,
}

impl Dump {
    /// Asserts that the file is exactly as long as its header says.
    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        let mut header = std::fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let bytes = header.split_off(12);
        let [width, height, elemsize] = [0, 1, 2].map(|field| u32::from_ne_bytes(header.as_chunks().0[field]));
        assert_eq!(bytes.len(), width as usize * height as usize * elemsize as usize, "length of {}", path.display());
        Self { width, height, elemsize, bytes }
    }

    /// Width, height and element size.
    pub fn shape(&self) -> (u32, u32, u32) {
        (self.width, self.height, self.elemsize)
    }

    /// The bytes as numbers: `dump.values(f64::from_ne_bytes)`.
    pub fn values<T, const SIZE: usize>(&self, decode: fn([u8; SIZE]) -> T) -> Vec<T> {
        self.bytes.as_chunks().0.iter().copied().map(decode).collect()
    }

    pub fn f32s(&self) -> Vec<f32> {
        self.values(f32::from_ne_bytes)
    }

    pub fn i32s(&self) -> Vec<i32> {
        self.values(i32::from_ne_bytes)
    }

    pub fn u32s(&self) -> Vec<u32> {
        self.values(u32::from_ne_bytes)
    }
}
