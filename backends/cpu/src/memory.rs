//! Buffers, and all of this crate's `unsafe`.
//!
//! An op locks the buffers that it uses, so everything else works on plain slices. Threads get disjoint parts of what
//! is written or, where a buffer's contents decide who writes what, share it as atomics.
#![expect(unsafe_code, reason = "viewing words as atomics, borrowing by pointer, and advising the kernel")]

use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use hashfield_core::op::Count;
use hashfield_core::{Device, Error, Result, View};

const LINE_BYTES: usize = 64;

/// Words that start on a cache line.
#[derive(Default)]
pub struct Words {
    allocation: Box<[u32]>,
    used: Range<usize>,
}

impl Words {
    pub fn zeros(label: &str, words: usize) -> Result<Self> {
        let allocation: Box<[u32]> = bytemuck::try_zeroed_slice_box(words.saturating_add(LINE_BYTES / 4))
            .map_err(|()| Error::out_of_memory(label, (words as u64).saturating_mul(4)))?;
        let start = allocation.as_ptr().addr().wrapping_neg() % LINE_BYTES / 4;
        #[cfg(target_os = "linux")]
        ask_for_huge_pages(&allocation);
        Ok(Self { allocation, used: start..start + words })
    }

    /// At least `words` words that hold anything.
    pub fn scratch(&mut self, words: usize) -> Result<&mut [u32]> {
        if self.len() < words {
            *self = Self::default();
            *self = Self::zeros("the CPU backend's scratch space", words)?;
        }
        Ok(&mut self[..words])
    }
}

/// The memory that the process can have, on Linux, which grants more and ends the process when it is used. Other
/// systems refuse it or swap.
#[cfg(target_os = "linux")]
pub fn installed() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let memory = system.cgroup_limits().map_or(system.total_memory(), |container| container.total_memory);
    Some(memory.saturating_add(system.total_swap()))
}

#[cfg(not(target_os = "linux"))]
pub fn installed() -> Option<u64> {
    None
}

/// With small pages, nearly every read of a hash table also misses the TLB.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(words: &[u32]) {
    const HUGE_PAGE: usize = 2 << 20;
    let bytes: &[u8] = bytemuck::cast_slice(words);
    let aligned = bytes.get(bytes.as_ptr().addr().wrapping_neg() % HUGE_PAGE..).unwrap_or_default();
    let length = aligned.len() - aligned.len() % HUGE_PAGE;
    if length > 0 {
        // SAFETY: The range is whole pages of one allocation, and this advice leaves their contents alone. If it is
        // refused, the pages stay small.
        unsafe { libc::madvise(aligned.as_ptr().cast_mut().cast(), length, libc::MADV_HUGEPAGE) };
    }
}

impl Deref for Words {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.allocation[self.used.clone()]
    }
}

impl DerefMut for Words {
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.allocation[self.used.clone()]
    }
}

/// `words` for threads whose writes may collide.
pub fn share(words: &mut [u32]) -> &[AtomicU32] {
    const { assert!(align_of::<AtomicU32>() == align_of::<u32>()) };
    // SAFETY: The two types have the same size, alignment and valid values, and the exclusive borrow rules out any
    // access that is not atomic for as long as the result lives.
    unsafe { &*(std::ptr::from_mut(words) as *const [AtomicU32]) }
}

/// What a [`View`] is a part of. Its lock never waits: the queue runs one op at a time, and no op has a second view of a
/// buffer that it writes.
pub type Buffer = RwLock<Storage>;

/// The words of a buffer.
pub enum Storage {
    Own(Words),
    /// See [`borrow`].
    Borrowed(NonNull<[u32]>),
}

// SAFETY: Borrowed words are plain data, which the lender lets any thread use.
unsafe impl Send for Storage {}
// SAFETY: As above.
unsafe impl Sync for Storage {}

/// The application's `words` as a buffer of `device`, which must come from this crate.
///
/// # Safety
/// The words are aligned, and stay allocated for as long as ops use a view of them. During an op, nothing else writes
/// them, and if the op writes them nothing else reads them, not even through another view that is borrowed.
pub unsafe fn borrow(device: &Device, words: NonNull<[u32]>) -> View {
    device.borrow(Buffer::new(Storage::Borrowed(words)), words.len() as u64)
}

impl Deref for Storage {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        match self {
            Self::Own(words) => words,
            // SAFETY: The lender's promise.
            Self::Borrowed(words) => unsafe { words.as_ref() },
        }
    }
}

impl DerefMut for Storage {
    fn deref_mut(&mut self) -> &mut [u32] {
        match self {
            Self::Own(words) => words,
            // SAFETY: The lender's promise.
            Self::Borrowed(words) => unsafe { words.as_mut() },
        }
    }
}

/// The words of a view.
pub struct Locked<Guard> {
    guard: Guard,
    range: Range<usize>,
}

pub type Reading<'a> = Locked<RwLockReadGuard<'a, Storage>>;
pub type Writing<'a> = Locked<RwLockWriteGuard<'a, Storage>>;

pub fn read(view: &View) -> Reading<'_> {
    Locked::new(view.storage::<Buffer>().read().unwrap_or_else(PoisonError::into_inner), view)
}

pub fn write(view: &View) -> Writing<'_> {
    Locked::new(view.storage::<Buffer>().write().unwrap_or_else(PoisonError::into_inner), view)
}

/// How many rows are live now.
pub fn live(count: &Count) -> usize {
    count.live.as_ref().map_or(count.capacity, |view| read(view)[0].min(count.capacity)) as usize
}

impl<Guard> Locked<Guard> {
    fn new(guard: Guard, view: &View) -> Self {
        let start = view.offset() as usize;
        Self { guard, range: start..start + view.words() as usize }
    }
}

impl<Guard: Deref<Target = Storage>> Deref for Locked<Guard> {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.guard[self.range.clone()]
    }
}

impl DerefMut for Writing<'_> {
    fn deref_mut(&mut self) -> &mut [u32] {
        &mut self.guard[self.range.clone()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_impossible_allocation_is_an_error() {
        assert!(matches!(Words::zeros("a table", usize::MAX / 16), Err(Error::OutOfMemory { .. })));
    }
}
