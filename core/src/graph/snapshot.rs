//! Values that a backward pass reads again, kept from being overwritten by copying on write.

use std::sync::{Arc, Mutex, Weak};

use super::{Array, Queue};
use crate::{Prepared, Result, lock};

/// The values that an array had at [`Array::snapshot`]. It is what a stage of your own keeps for its backward pass.
///
/// ```
/// # use hashfield::{Array, Backend};
/// # let device = Backend::Cpu.open()?;
/// let mut batch = Array::new(&device, 1, &[1.0, 2.0])?;
/// let first = batch.slice_rows(0..1)?;
/// let seen = first.snapshot()?;
/// batch.write(&[8.0, 9.0])?;
/// assert_eq!([first.to_vec()?, seen.array().to_vec()?], [[8.0], [1.0]]);
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Snapshot(Arc<Mutex<Array>>);

impl Snapshot {
    /// What an operator in `queue` keeps of `array`. In a graph, nothing comes between it and its backward pass.
    pub(crate) fn within(queue: &Queue, array: &Array) -> Result<Self> {
        if queue.is_recording() { Ok(Self(Arc::new(Mutex::new(array.clone())))) } else { array.snapshot() }
    }

    /// The values, for work that is queued before the next write. Ask again after one: they may have moved.
    pub fn array(&self) -> Array {
        lock(&self.0).clone()
    }
}

/// A program as it is prepared for some arrays, until one of them is dropped.
pub(super) type Rebound = Mutex<Option<Prepared>>;

/// What an array shares with its views.
#[derive(Default)]
pub(super) struct Family {
    /// The snapshots that still lie in their memory.
    snapshots: Mutex<Vec<Weak<Mutex<Array>>>>,
    /// The programs that would keep that memory alive.
    programs: Mutex<Vec<Weak<Rebound>>>,
}

impl Family {
    pub fn add(&self, array: Array) -> Snapshot {
        let snapshot = Arc::new(Mutex::new(array));
        enlist(&self.snapshots, &snapshot);
        Snapshot(snapshot)
    }

    /// Moves each snapshot to memory of its own, before this is written.
    pub fn detach(&self) -> Result<()> {
        let mut all = lock(&self.snapshots);
        for snapshot in all.iter().filter_map(Weak::upgrade) {
            let mut array = lock(&snapshot);
            *array = array.copy()?;
        }
        all.clear();
        Ok(())
    }

    pub fn outlive(&self, program: &Arc<Rebound>) {
        enlist(&self.programs, program);
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        lock(&self.programs).iter().filter_map(Weak::upgrade).for_each(|program| *lock(&program) = None);
    }
}

fn enlist<T>(list: &Mutex<Vec<Weak<T>>>, member: &Arc<T>) {
    let mut list = lock(list);
    list.retain(|other| other.strong_count() > 0);
    list.push(Arc::downgrade(member));
}
