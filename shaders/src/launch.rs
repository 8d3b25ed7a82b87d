//! One dispatch, as data. A parameter's or buffer's declaration and its value are given in one call, so the shader's
//! structs and bindings cannot disagree with the host's.

mod fit;

use std::ops::Range;

use hashfield_core::View;
use hashfield_core::op::Count;

use crate::Capabilities;
use crate::shader::{Buffer, Element, Part, Shader, Source};
use crate::template::Template;

/// A view is bound from the multiple of this many words before it to the multiple after it: WebGPU's coarsest
/// alignment. Buffers are padded accordingly.
pub const WINDOW_WORDS: u32 = 64;

/// The words of its buffer that are bound for a view. A binding cannot be empty, so an empty view gets the first window.
pub fn window(view: &View) -> Range<u32> {
    match view.words() {
        0 => 0..WINDOW_WORDS,
        words => view.offset() / WINDOW_WORDS * WINDOW_WORDS..(view.offset() + words).next_multiple_of(WINDOW_WORDS),
    }
}

/// How many jobs one launch has room for.
pub(crate) const MAX_JOBS: usize = 16;

/// The most workgroups that a launch with a loop over its rows gets: enough to fill any GPU several times, and few
/// enough that those which find no live row cost next to nothing.
pub(crate) const MAX_GROUPS: u32 = 4096;

/// A buffer for what one launch of an op hands to another. Nothing in it outlives the op, so all ops can share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scratch {
    /// Weights in the order in which products read them.
    Weights,
    /// What each row leaves for a later launch.
    Rows,
    /// Half-precision tiles, or the queue of rays to render.
    Batches,
    /// Partial sums.
    Partials,
    /// Each ray's number of samples.
    Counts,
}

/// What a storage binding shows.
#[derive(Clone, Debug)]
pub enum Memory {
    /// The [window](WINDOW_WORDS) around a view.
    View(View),
    /// At least this many words from the start of a scratch buffer.
    Scratch(Scratch, u64),
}

impl From<&View> for Memory {
    fn from(view: &View) -> Self {
        Self::View(view.clone())
    }
}

/// One dispatch.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The op's label, and the launch's part in it if the op has several.
    pub label: String,
    /// What runs.
    pub shader: Shader,
    /// The word that holds the live count. Without one, the first [window](WINDOW_WORDS) of the parameters is bound.
    pub live: Option<View>,
    /// For each storage buffer, what it shows.
    pub memory: Vec<Memory>,
    /// Workgroups along x and y, each up to 65,535. With none, the shader is only to be compiled: more rows would need
    /// it.
    pub groups: [u32; 2],
    /// Roughly how many operations it takes if all its rows are live.
    pub work: u64,
    pub(crate) rows: Range<u32>,
    /// For each storage buffer, the words that the launch keeps to, if that is known.
    reaches: Vec<Option<Range<u32>>>,
    words: Vec<u32>,
    jobs: Vec<u32>,
}

impl Launch {
    /// The content of binding 0.
    pub fn parameters(&self) -> Vec<u32> {
        let mut words = self.words.clone();
        words.resize(words.len().next_multiple_of(4), 0);
        words.extend(&self.jobs);
        words.resize(words.len().next_multiple_of(WINDOW_WORDS as usize), 0);
        words
    }

    /// The shader's source. `capabilities` are those that the launch was planned for.
    pub fn source(&self, capabilities: &Capabilities) -> Source {
        Source { label: self.label.clone(), wgsl: self.shader.wgsl(capabilities) }
    }

    /// A launch on the live ones of `rows`, each of which takes `cost` operations.
    pub(crate) fn new(label: impl ToString, count: &Count, rows: Range<u32>, cost: u64) -> Self {
        let launch = Self {
            label: label.to_string(),
            shader: Shader::default(),
            live: count.live.clone(),
            memory: Vec::new(),
            groups: [1, 1],
            work: rows.len() as u64 * cost,
            rows: rows.clone(),
            reaches: Vec::new(),
            words: Vec::new(),
            jobs: Vec::new(),
        };
        // `end` is word 0, where it stands in for a missing live count.
        let live_at = count.live.as_ref().map_or(0, |live| live.offset() % WINDOW_WORDS);
        launch.word("end", rows.end).word("first", rows.start).word("live_at", live_at)
    }

    /// A launch that does not go by rows.
    pub(crate) fn single(label: impl ToString) -> Self {
        Self::new(label, &Count::fixed(0), 0..0, 0)
    }

    pub(crate) fn groups(self, x: u32, y: u32) -> Self {
        Self { groups: [x, y], ..self }
    }

    pub(crate) fn part(mut self, part: Part) -> Self {
        self.shader.parts.push(part);
        self
    }

    pub(crate) fn file(self, template: Template) -> Self {
        self.part(Part::File(template))
    }

    pub(crate) fn matrices(mut self, used: bool) -> Self {
        self.shader.matrices = used;
        self
    }

    /// Adds the `u32` `params.name`.
    pub(crate) fn word(mut self, name: impl ToString, value: u32) -> Self {
        self.shader.parameters.push((name.to_string(), "u32"));
        self.words.push(value);
        self
    }

    /// Adds the `f32` `params.name`.
    pub(crate) fn real(mut self, name: &str, value: f32) -> Self {
        self.shader.parameters.push((name.to_owned(), "f32"));
        self.words.push(value.to_bits());
        self
    }

    /// Adds `params.jobs`: 1 to [`MAX_JOBS`] structs with these fields.
    pub(crate) fn jobs<const N: usize>(mut self, jobs: &[[(&'static str, u32); N]]) -> Self {
        let stride = N.next_multiple_of(4);
        self.shader.job_fields = jobs[0].iter().map(|&(name, _)| name).collect();
        self.jobs = vec![0; MAX_JOBS * stride];
        for (words, job) in self.jobs.chunks_mut(stride).zip(jobs) {
            words[..N].copy_from_slice(&job.map(|(_, value)| value));
        }
        self
    }

    pub(crate) fn read(self, name: &str, element: Element, memory: impl Into<Memory>) -> Self {
        self.bind(Buffer { name: name.to_owned(), element, written: false }, memory.into())
    }

    pub(crate) fn write(self, name: &str, element: Element, memory: impl Into<Memory>) -> Self {
        self.bind(Buffer { name: name.to_owned(), element, written: true }, memory.into())
    }

    /// Adds a storage buffer, `params.name_at` and `params.name_words`.
    pub(crate) fn bind(mut self, buffer: Buffer, memory: Memory) -> Self {
        let (offset, words) = match &memory {
            Memory::View(view) => (view.offset() % WINDOW_WORDS, view.words()),
            &Memory::Scratch(_, words) => (0, words as u32),
        };
        self = self.word(format!("{}_at", buffer.name), offset / buffer.element.words());
        self = self.word(format!("{}_words", buffer.name), words);
        self.shader.buffers.push(buffer);
        self.memory.push(memory);
        self.reaches.push(None);
        self
    }

    /// Promises that only these `words` are used of the buffer that was added last. They start at one of its elements.
    pub(crate) fn within(mut self, words: Option<Range<u32>>) -> Self {
        *self.reaches.last_mut().expect("a buffer was added") = words;
        self
    }
}

/// The shortest range that holds all `parts`.
pub(crate) fn reach(parts: impl Iterator<Item = Range<u32>>) -> Range<u32> {
    parts.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

/// Cuts `rows` rows into equally long ranges of at most `most`, which start on multiples of `unit`. `most` is at least
/// `unit`.
pub(crate) fn chunks(rows: u32, most: u32, unit: u32) -> impl Iterator<Item = Range<u32>> + Clone {
    let count = rows.div_ceil(most / unit * unit).max(1);
    let length = rows.div_ceil(count).max(1).next_multiple_of(unit);
    (0..rows).step_by(length as usize).map(move |start| start..rows.min(start + length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_cover_the_rows_evenly_within_their_limit() {
        assert_eq!(chunks(0, 256, 128).count(), 0);
        assert!(chunks(256, 300, 128).eq(Some(0..256)));
        assert_eq!(chunks(600, 512, 128).collect::<Vec<_>>(), [0..384, 384..600]);
        let last = chunks(i32::MAX as u32, 1 << 30, 128).last();
        assert_eq!(last, Some(1 << 30..i32::MAX as u32));
    }
}
