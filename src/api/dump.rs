//! A dump file in memory.

use super::io_error;
use std::io;
use std::path::Path;

/// The contents of a dump file, whoever wrote it.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("grid.dump");
/// gputap::export_host(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], 3, 2, 4, &path)?;
///
/// let dump = gputap::Dump::read(&path)?;
/// assert_eq!((dump.width, dump.height, dump.elemsize), (3, 2, 4));
/// assert_eq!(dump.values(f32::from_ne_bytes).sum::<f32>(), 21.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dump {
    /// Elements in a row.
    pub width: u64,
    /// Rows.
    pub height: u64,
    /// Bytes in an element.
    pub elemsize: u32,
    /// Exactly `width * height * elemsize` bytes.
    pub bytes: Vec<u8>,
}

impl Dump {
    /// Reads the whole file. One whose length is not what its header says is an error.
    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::load(crate::data::Dump::open(path.as_ref()))
    }

    pub(super) fn load(opened: anyhow::Result<crate::data::Dump>) -> io::Result<Self> {
        let file = opened.map_err(io_error)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(file.bytes() as usize)?;
        bytes.resize(file.bytes() as usize, 0);
        file.read_at(0, &mut bytes).map_err(io_error)?;
        Ok(Self { width: file.shape.width, height: file.shape.height, elemsize: file.shape.elemsize, bytes })
    }

    /// The bytes as numbers of `N` bytes each, row by row. The file does not say their type.
    pub fn values<T, const N: usize>(&self, decode: impl Fn([u8; N]) -> T) -> impl Iterator<Item = T> {
        self.bytes.as_chunks().0.iter().copied().map(decode)
    }
}
