//! Kernels with more buffers than the device binds at once: see [`crate::kernel::pack`].

use std::borrow::Cow;

use super::Device;
use crate::Result;
use crate::kernel::pack::Packed;
use crate::op::Op;

impl Device {
    /// The ops that a backend gets for the checked `ops`.
    pub(super) fn within_bindings<'a>(&self, ops: Cow<'a, [Op]>) -> Result<Cow<'a, [Op]>> {
        let limit = self.info().max_bindings;
        let fits = |op: &Op| !matches!(op, Op::Rows(_, call) if call.kernel.excess(limit) > 0);
        if ops.iter().all(fits) {
            return Ok(ops);
        }
        let mut fitted = Vec::new();
        for mut op in ops.into_owned() {
            while let (Op::Rows(count, call), false) = (&op, fits(&op)) {
                let Packed { first, second, slot, width } = Packed::new(&call.kernel, limit)?;
                let packed = self.zeros("a kernel's packed inputs", u64::from(count.capacity) * u64::from(width))?;
                let part = |kernel| call.derived(kernel, &[(&slot, &packed)]).map(|call| Op::Rows(count.clone(), call));
                fitted.push(part(&first)?);
                op = part(&second)?;
            }
            fitted.push(op);
        }
        Ok(fitted.into())
    }
}
