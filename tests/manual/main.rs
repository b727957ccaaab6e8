//! The manual and the help: their transcripts, their commands and their links.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod examples;
mod links;
mod page;
mod transcripts;
