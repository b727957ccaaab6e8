//! Settings and on-disk formats. The preloaded library writes and the command reads through these same definitions.

pub mod c_types;
pub mod chains;
pub mod devices;
pub mod driver;
pub mod dump;
pub mod element;
pub mod figures;
pub mod guess;
pub mod hash;
pub mod image;
pub mod includes;
pub mod index;
pub mod journal;
pub mod layout;
pub mod line;
pub mod memory;
pub mod processor;
pub mod python;
pub mod routine;
pub mod scalar;
pub mod settings;
pub mod stamps;
pub mod status;
pub mod text;
