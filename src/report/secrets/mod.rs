//! Keeps passwords, tokens and keys out of a page that is made to be sent.

mod find;
mod names;
#[cfg(test)]
mod tests;

use crate::run::Run;
use serde_json::Value;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

const MASK: &str = "***";
/// A shorter secret would be found again by chance, in words that then give it away.
const SHORTEST_RECOGNISED: usize = 6;

#[derive(Default)]
pub struct Secrets {
    /// The user wants them in the page.
    are_kept: bool,
    /// Those of the commands. They are masked wherever else they turn up, under any name.
    known: BTreeSet<String>,
    has_masked: Cell<bool>,
}

impl Secrets {
    pub fn new(are_kept: bool) -> Self {
        Self { are_kept, ..Self::default() }
    }

    pub fn has_masked(&self) -> bool {
        self.has_masked.get()
    }

    /// Masks the runs' commands, settings and labels before anything quotes, compares or shortens them.
    pub fn take_from(&mut self, runs: &mut [&mut Run]) {
        if self.are_kept {
            return;
        }
        for run in runs.iter_mut() {
            self.take_from_command(&mut run.manifest.command);
            run.processes.iter_mut().for_each(|process| self.take_from_command(&mut process.info.command));
        }
        for run in runs {
            run.manifest.command.iter_mut().for_each(|word| self.mask_known(word));
            for process in &mut run.processes {
                process.info.command.iter_mut().for_each(|word| self.mask_known(word));
                let labels = process.launches.labels_mut().chain(process.labels.values_mut());
                labels.chain(process.info.settings.values_mut()).for_each(|text| self.mask(text));
                // An NVTX range is the program's own text.
                let modules = process.places.values_mut().filter_map(|place| Arc::make_mut(place).module.as_mut());
                modules.for_each(|text| self.mask(text));
            }
        }
    }

    fn take_from_command(&mut self, words: &mut [String]) {
        for (places, word) in find::in_words(words).into_iter().zip(words) {
            let secrets = places.iter().map(|place| &word[place.clone()]);
            self.known.extend(secrets.filter(|secret| secret.len() >= SHORTEST_RECOGNISED).map(String::from));
            self.cover(word, places);
        }
    }

    pub fn mask(&self, text: &mut String) {
        if !self.are_kept {
            self.cover(text, find::in_text(text));
            self.mask_known(text);
        }
    }

    /// Masks every string in it.
    pub fn mask_all(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_all(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_all(field)),
            _ => {}
        }
    }

    fn mask_known(&self, text: &mut String) {
        // A secret that begins with another one comes first.
        for secret in self.known.iter().rev() {
            if text.contains(secret.as_str()) {
                *text = text.replace(secret.as_str(), MASK);
            }
        }
    }

    fn cover(&self, text: &mut String, places: Vec<Range<usize>>) {
        if places.is_empty() {
            return;
        }
        let (mut covered, mut copied) = (String::new(), 0);
        for place in places {
            // What follows a mask was judged when it was still a word of its own.
            if !text[place.clone()].starts_with(MASK) {
                covered += &text[copied..place.start];
                covered += MASK;
                copied = place.end;
                self.has_masked.set(true);
            }
        }
        *text = covered + &text[copied..];
    }
}
