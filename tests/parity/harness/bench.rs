//! A device, with buffers that notice every stray write.

use std::cell::RefCell;
use std::fmt::Display;

use bytemuck::Pod;
use hashfield_core::kernel::Kernel;
use hashfield_core::op::Op;
use hashfield_core::{Device, Prepared, View};

use super::{Rows, Transcript, Variant, Word};
use crate::support::{Outcome, ensure};

/// Fills outputs, dead rows and guards. A NaN as a real and huge as an index, so that reading it shows too.
pub const POISON: u32 = 0x7fc0_dead;

/// Poisoned words after each view.
const GUARD_WORDS: usize = 67;

/// Longer results meet the reference alone, to keep transcripts small.
const MAX_RECORDED_WORDS: usize = 1 << 20;

/// A view between guards, at an offset that is no better aligned than it must be.
pub struct Buffer {
    pub view: View,
    name: String,
    stride: usize,
    whole: View,
    /// The whole buffer, as it was last seen.
    known: RefCell<Vec<u32>>,
}

pub struct Bench<'a> {
    pub device: &'a Device,
    /// The CPU's transcript, unless this is the CPU.
    peer: Option<&'a Transcript>,
    transcript: RefCell<Transcript>,
    stages: RefCell<Vec<String>>,
}

impl<'a> Bench<'a> {
    pub fn new(device: &'a Device, peer: Option<&'a Transcript>) -> Self {
        Self { device, peer, transcript: RefCell::default(), stages: RefCell::default() }
    }

    pub fn into_transcript(self) -> Transcript {
        self.transcript.into_inner()
    }

    /// Runs a part of a case. Its name goes into failures, and pairs its results with the CPU's.
    pub fn stage<T>(&self, name: impl Display, body: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        self.stages.borrow_mut().push(name.to_string());
        let outcome = body();
        self.stages.borrow_mut().pop();
        outcome.map_err(|stop| stop.during(name))
    }

    /// Runs a stage for each of `sizes`.
    pub fn each(&self, sizes: &[Rows], body: impl Fn(Rows) -> Outcome) -> Outcome {
        sizes.iter().try_for_each(|&rows| self.stage(rows, || body(rows)))
    }

    /// A buffer of `data`, in rows of `stride` words.
    pub fn buffer<T: Pod>(&self, name: &str, stride: usize, data: &[T]) -> Outcome<Buffer> {
        self.aligned(name, stride, 1 << stride.trailing_zeros().min(2), bytemuck::cast_slice(data))
    }

    /// A buffer of `rows` poisoned rows.
    pub fn output(&self, name: &str, stride: usize, rows: usize) -> Outcome<Buffer> {
        self.buffer(name, stride, &vec![POISON; rows * stride])
    }

    /// A buffer of `data` for the slot `name`, if `kernel` has one.
    pub fn slot<T: Pod>(&self, kernel: &Kernel, name: &str, data: &[T]) -> Outcome<Buffer> {
        let slot = kernel.slots.iter().find(|slot| slot.name == name);
        let (stride, alignment) = slot.map_or((1, 1), |slot| (slot.stride, slot.alignment));
        self.aligned(name, stride as usize, alignment as usize, bytemuck::cast_slice(data))
    }

    fn aligned(&self, name: &str, stride: usize, alignment: usize, data: &[u32]) -> Outcome<Buffer> {
        let offset = 9 * alignment;
        let known = [&vec![POISON; offset], data, &[POISON; GUARD_WORDS]].concat();
        let whole = self.device.upload(name, &known)?;
        let view = whole.slice(offset as u32, data.len() as u32);
        Ok(Buffer { view, name: name.into(), stride, whole, known: known.into() })
    }

    /// Overwrites the start of `buffer`.
    pub fn write<T: Pod>(&self, buffer: &Buffer, data: &[T]) -> Outcome {
        let words: &[u32] = bytemuck::cast_slice(data);
        buffer.known.borrow_mut()[buffer.range()][..words.len()].copy_from_slice(words);
        Ok(self.device.write(&buffer.view, words)?)
    }

    pub fn prepare(&self, ops: &[Op]) -> Outcome<Prepared> {
        if self.peer.is_none() {
            let seen = &mut self.transcript.borrow_mut().ops;
            ops.iter().for_each(|op| _ = seen.entry(Variant::of(op)).or_insert_with(|| op.clone()));
        }
        Ok(self.device.prepare(ops)?)
    }

    pub fn run(&self, ops: &[Op]) -> Outcome {
        Ok(self.prepare(ops)?.run()?)
    }

    /// The view's words, provided that its guards are whole.
    pub fn read(&self, buffer: &Buffer) -> Outcome<Vec<u32>> {
        let whole: Vec<u32> = self.device.read(&buffer.whole)?.wait()?;
        let range = buffer.range();
        let mut guards = (0..range.start).chain(range.end..whole.len());
        if let Some(index) = guards.find(|&index| whole[index] != POISON) {
            let (name, word) = (&buffer.name, index as i64 - range.start as i64);
            return Err(format!("{name} has {} words, but word {word} was written", range.len()).into());
        }
        let words = whole[range].to_vec();
        buffer.known.replace(whole);
        Ok(words)
    }

    /// Requires `buffer` to start with `expected`, and the rest of it to be as it was.
    pub fn expect(&self, buffer: &Buffer, expected: impl IntoIterator<Item = Word>) -> Outcome {
        self.expect_at(buffer, expected.into_iter().enumerate())
    }

    /// As [`expect`](Self::expect), for integers.
    pub fn expect_bits(&self, buffer: &Buffer, expected: &[u32]) -> Outcome {
        self.expect(buffer, expected.iter().map(|&bits| Word::Bits(bits)))
    }

    /// Requires the listed words to be as expected, and as close to the CPU's; and all others to be as they were.
    pub fn expect_at(&self, buffer: &Buffer, expected: impl Iterator<Item = (usize, Word)>) -> Outcome {
        let mut rest = buffer.known.borrow()[buffer.range()].to_vec();
        let actual = self.read(buffer)?;
        let key = format!("{}: {} of {} words", self.stages.borrow().join(": "), buffer.name, actual.len());
        let peer = self.peer.and_then(|peer| peer.results.get(&key));
        let [mut from_reference, mut from_peer, mut stray] = [Misses::NONE; 3];
        for (index, word) in expected {
            from_reference.compare(index, actual[index], word);
            if let Some(peer) = peer {
                from_peer.compare(index, actual[index], word.around(peer[index]));
            }
            rest[index] = actual[index];
        }
        if rest != actual {
            (0..rest.len()).for_each(|at| stray.compare(at, actual[at], Word::Bits(rest[at])));
        }
        from_reference.report(buffer, "differ from the reference")?;
        stray.report(buffer, "should have been left as they were")?;
        from_peer.report(buffer, "differ from the CPU's")?;
        if self.peer.is_none() && actual.len() <= MAX_RECORDED_WORDS {
            let earlier = self.transcript.borrow_mut().results.insert(key.clone(), actual);
            ensure(earlier.is_none(), || format!("the case checks {key} twice in one stage"))?;
        }
        Ok(())
    }
}

impl Buffer {
    /// What [`Op::rows`] binds.
    pub fn named(&self) -> (&str, &View) {
        (&self.name, &self.view)
    }

    fn range(&self) -> std::ops::Range<usize> {
        self.view.offset() as usize..(self.view.offset() + self.view.words()) as usize
    }
}

/// The words that fail a comparison.
struct Misses {
    count: usize,
    first: usize,
    last: usize,
    /// Its error, index, bits and what they should be.
    worst: (f64, usize, u32, Word),
}

impl Misses {
    const NONE: Self = Self { count: 0, first: usize::MAX, last: 0, worst: (0.0, 0, 0, Word::Any) };

    fn compare(&mut self, index: usize, bits: u32, expected: Word) {
        let error = expected.error(bits);
        if error <= 1.0 {
            return;
        }
        (self.first, self.last) = (self.first.min(index), self.last.max(index));
        self.count += 1;
        if error > self.worst.0 {
            self.worst = (error, index, bits, expected);
        }
    }

    fn report(&self, Buffer { name, stride, .. }: &Buffer, fault: &str) -> Outcome {
        let Self { count, first, last, worst: (_, index, bits, expected) } = *self;
        ensure(count == 0, || {
            format!(
                "{count} words of {name}, in rows {} to {}, {fault}; the worst, column {} of row {}, is {} and not {expected}",
                first / stride,
                last / stride,
                index % stride,
                index / stride,
                Word::Bits(bits)
            )
        })
    }
}
