//! The mode in which a device repeats its results to the bit.
//!
//! Only sums of reals over rows depend on how a GPU schedules its threads. Each op that has some is replaced by its
//! kernel's [twin](crate::kernel::order), and the ops that finish the twin's sums.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use super::Device;
use crate::cache::Cache;
use crate::kernel::Kernel;
use crate::kernel::order::{FAN, HEADER, Ordered, SUMS, TERMS, target};
use crate::op::{Call, Count, Op};
use crate::{Result, View};

/// How many kernels' twins are kept.
const TWINS: usize = 64;

pub(super) struct Orderer {
    twins: Cache<Arc<Kernel>, Arc<Ordered>>,
    /// The largest buffer of terms so far. Each op leaves it as it found it, so all programs share it.
    terms: Option<View>,
}

impl Device {
    /// This device, in the mode where the same calls give the same bits in every run. Fields and tasks that are made
    /// with the result have the mode; those made with an earlier clone do not.
    ///
    /// Training on a GPU becomes slower, and needs 16 more bytes for each parameter, in one buffer. The CPU always has
    /// the mode. A budget in seconds is not repeatable in any mode.
    #[must_use]
    pub fn deterministic(self) -> Self {
        if self.is_deterministic() {
            return self;
        }
        Self { orderer: Some(Arc::new(Mutex::new(Orderer { twins: Cache::new(TWINS), terms: None }))), ..self }
    }

    /// Whether it is [`deterministic`](Self::deterministic).
    pub fn is_deterministic(&self) -> bool {
        self.orderer.is_some() || self.info().sums_in_order
    }

    /// The ops that a backend gets for the checked `ops`.
    pub(super) fn in_order<'a>(&self, ops: &'a [Op]) -> Result<Cow<'a, [Op]>> {
        let Some(orderer) = self.orderer.as_ref().filter(|_| !self.info().sums_in_order) else { return Ok(ops.into()) };
        let mut orderer = orderer.lock().unwrap_or_else(PoisonError::into_inner);
        let mut ordered = Vec::new();
        for op in ops {
            match op {
                Op::Rows(count, call) if Ordered::is_needed(&call.kernel) => {
                    ordered.extend(orderer.replace(self, count, call)?);
                }
                _ => ordered.push(op.clone()),
            }
        }
        ordered.iter().try_for_each(|op| op.check(|_| Ok(())))?;
        Ok(ordered.into())
    }
}

impl Orderer {
    fn replace(&mut self, device: &Device, count: &Count, call: &Call) -> Result<Vec<Op>> {
        let ordered = self.twins.get_or_make(&call.kernel, || Ordered::new(&call.kernel).map(Arc::new))?;
        let Ordered { twin, settle, tree, rows_start } = &*ordered;
        // A power of two, lest a slowly growing batch allocate each time.
        let room = u64::from(count.capacity.max(FAN)).next_power_of_two();
        let terms = self.terms(device, rows_start + room * tree.as_ref().map_or(0, |tree| u64::from(tree.width)))?;

        let mut ops = vec![Op::Rows(count.clone(), call.derived(twin, &[(TERMS, &terms)])?)];
        let names: Vec<_> = (0..call.views.len()).map(target).collect();
        let finish = |kernel, rows, terms: &View| {
            let targets = names.iter().map(String::as_str).zip(&call.views);
            Op::rows(kernel, Count::fixed(rows), &targets.chain([(TERMS, terms)]).collect::<Vec<_>>())
        };
        if let Some((kernel, parameters)) = settle {
            ops.push(finish(kernel, *parameters, &terms.slice(HEADER.len() as u32, u32::MAX))?);
        }
        if let Some(tree) = tree {
            let (mut level, mut rows) = (terms.slice(*rows_start as u32, u32::MAX), count.capacity);
            while rows > 1 {
                rows = rows.div_ceil(FAN);
                let sums =
                    device.zeros("sums in order", u64::from(rows.next_multiple_of(FAN)) * u64::from(tree.width))?;
                ops.push(Op::rows(&tree.fold, Count::fixed(rows), &[(TERMS, &level), (SUMS, &sums)])?);
                level = sums;
            }
            ops.push(finish(&tree.root, 1, &level)?);
        }
        Ok(ops)
    }

    fn terms(&mut self, device: &Device, words: u64) -> Result<View> {
        if let Some(terms) = self.terms.as_ref().filter(|terms| u64::from(terms.words()) >= words) {
            return Ok(terms.clone());
        }
        self.terms = None;
        let terms = device.zeros("summing in the deterministic mode", words)?;
        device.write(&terms, &HEADER)?;
        Ok(self.terms.insert(terms).clone())
    }
}
