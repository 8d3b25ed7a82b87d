//! Clearing and copying. They are dispatches so that a program stays one compute pass.

use hashfield_core::View;
use hashfield_core::op::Count;

use crate::Capabilities;
use crate::launch::{Launch, MAX_GROUPS, Memory, chunks};
use crate::shader::Element::Words;
use crate::template::wgsl;

const THREADS: u32 = 256;

/// As [`plan`], for a whole source or else the whole destination, which may be larger than a binding.
pub(crate) fn in_parts(label: &str, source: Option<&View>, destination: &View, device: &Capabilities) -> Vec<Launch> {
    let part = |words: std::ops::Range<u32>| {
        let slice = |view: &View| view.slice(words.start, words.len() as u32);
        plan(label, source.map(slice).as_ref(), (&slice(destination)).into(), words.len() as u32)
    };
    chunks(source.unwrap_or(destination).words(), device.part_words(), 1).flat_map(part).collect()
}

/// Sets the first `words` words of `destination` to those of `source`, or else to zero.
pub(crate) fn plan(label: &str, source: Option<&View>, destination: Memory, words: u32) -> Vec<Launch> {
    if words == 0 {
        return Vec::new();
    }
    let launch = Launch::new(label, &Count::fixed(words), 0..words, 16)
        .file(wgsl!("fill").number("THREADS", THREADS).flag("COPY", source.is_some()))
        .write("destination", Words(1), destination)
        .groups(words.div_ceil(4 * THREADS).min(MAX_GROUPS), 1);
    vec![match source {
        Some(source) => launch.read("source", Words(1), source),
        None => launch,
    }]
}
