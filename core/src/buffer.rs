//! Device memory. Everything is counted in 32-bit words, the one unit that every backend can address.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a device has handed out and not got back. Its address identifies the device.
#[derive(Default)]
pub(crate) struct Ledger {
    pub buffers: AtomicU64,
    pub bytes: AtomicU64,
}

struct Allocation {
    id: u64,
    words: u32,
    /// Whether it is the application's, which the ledger leaves out.
    borrowed: bool,
    storage: Box<dyn Any + Send + Sync>,
    ledger: Arc<Ledger>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if !self.borrowed {
            self.ledger.buffers.fetch_sub(1, Relaxed);
            self.ledger.bytes.fetch_sub(4 * u64::from(self.words), Relaxed);
        }
    }
}

/// A run of words in a device buffer. Clones share the memory, which lives as long as any view of it.
#[derive(Clone)]
pub struct View {
    allocation: Arc<Allocation>,
    offset: u32,
    words: u32,
}

impl View {
    pub(crate) fn whole(storage: Box<dyn Any + Send + Sync>, words: u32, borrowed: bool, ledger: Arc<Ledger>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        if !borrowed {
            ledger.buffers.fetch_add(1, Relaxed);
            ledger.bytes.fetch_add(4 * u64::from(words), Relaxed);
        }
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Self { allocation: Arc::new(Allocation { id, words, borrowed, storage, ledger }), offset: 0, words }
    }

    /// `words` words from `start` on, cut short at this view's end. An op refuses a view too short for it.
    pub fn slice(&self, start: u32, words: u32) -> Self {
        let start = start.min(self.words);
        Self { allocation: self.allocation.clone(), offset: self.offset + start, words: words.min(self.words - start) }
    }

    /// Where the view starts in its buffer, in words.
    pub fn offset(&self) -> u32 {
        self.offset
    }

    /// The view's length.
    pub fn words(&self) -> u32 {
        self.words
    }

    /// Identifies the buffer. Never used twice in a process, so it can key a cache.
    pub fn buffer_id(&self) -> u64 {
        self.allocation.id
    }

    /// What [`Backend::allocate`](crate::backend::Backend::allocate) returned for the buffer.
    ///
    /// # Panics
    /// If `T` is another backend's type. [`Device`](crate::Device) passes a backend only its own views.
    pub fn storage<T: Any>(&self) -> &T {
        self.try_storage().expect("the view belongs to this backend")
    }

    /// The same, if it is a `T`.
    pub fn try_storage<T: Any>(&self) -> Option<&T> {
        self.allocation.storage.downcast_ref()
    }

    /// Which words it is, without keeping them alive.
    pub(crate) fn place(&self) -> (u64, u32, u32) {
        (self.allocation.id, self.offset, self.words)
    }

    /// If it is all or a part of `from`, all or the same part of `to`.
    pub(crate) fn moved(&self, from: &Self, to: &Self) -> Option<Self> {
        let start = self.offset.checked_sub(from.offset).filter(|_| self.buffer_id() == from.buffer_id())?;
        let words = if self == from { to.words } else { self.words };
        (start + self.words <= from.words).then(|| to.slice(start, words))
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        self.allocation.borrowed
    }

    pub(crate) fn belongs_to(&self, ledger: &Arc<Ledger>) -> bool {
        Arc::ptr_eq(&self.allocation.ledger, ledger)
    }
}

/// Views are equal if they are the same words of the same buffer.
impl PartialEq for View {
    fn eq(&self, other: &Self) -> bool {
        self.place() == other.place()
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "buffer {}[{}..{}]", self.buffer_id(), self.offset, self.offset + self.words)
    }
}
