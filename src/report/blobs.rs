//! The page's bulk data. Each blob is compressed alone, so that the page unpacks only what it shows.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::DeflateEncoder};
use serde::Serialize;
use std::io::{self, Write};

/// What the element around a blob takes, at most.
pub const FRAME_BYTES: u64 = 64;

pub struct Blob(String);

impl Blob {
    pub fn of_bytes(bytes: &[u8]) -> Result<Self> {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(4));
        encoder.write_all(bytes)?;
        Ok(Self(BASE64_STANDARD.encode(encoder.finish()?)))
    }

    pub fn of_json(value: &impl Serialize) -> Result<Self> {
        Self::of_bytes(&serde_json::to_vec(value)?)
    }

    /// Its size in the page.
    pub fn bytes(&self) -> u64 {
        self.0.len() as u64 + FRAME_BYTES
    }
}

#[derive(Default)]
pub struct Blobs(Vec<(String, Blob)>);

impl Blobs {
    /// The page asks for it by `name`.
    pub fn add(&mut self, name: String, blob: Blob) {
        self.0.push((name, blob));
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|(_, blob)| blob.bytes()).sum()
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut blobs = self.0.iter();
        blobs.try_for_each(|(name, Blob(text))| {
            writeln!(out, r#"<script type="text/plain" id="{name}">{text}</script>"#)
        })
    }
}
