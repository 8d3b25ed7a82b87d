//! The adjoint of a gather: each row's gradient is added to that of the row which it looked up.

use super::terms::Term;
use super::{Array, Queue};
use crate::kernel::{Cell, Gradients, RowTable, poisoned};
use crate::op::{Count, Op};
use crate::{Result, View, invalid};

/// A kernel is compiled for the size of the sums, so that is rounded up to a power of two, and at least this.
const FEWEST_ROWS: u32 = 1024;

/// The words that the kernel is given.
const ONE: u32 = 0;
const FAULT: u32 = 1;
const LAST_ROW: u32 = 2;

/// One lookup of a kernel, in the array that its backward kernel wrote.
pub(super) struct Gather {
    /// The column with the number of the row that was read.
    pub index: u32,
    /// For each value that was read: its column in that row, and that of its gradient.
    pub columns: Vec<[u32; 2]>,
}

/// Sums the gradients in `values` of all `gathers` from the rows `of` an array, which are so many words apart.
pub(super) fn scatter(
    queue: &Queue,
    (of, stride): (View, u32),
    values: &Array,
    count: &Count,
    gathers: &[Gather],
    is_coherent: bool,
) -> Result<Term> {
    let mut columns: Vec<_> = gathers.iter().flat_map(|gather| &gather.columns).map(|&[column, _]| column).collect();
    columns.sort_unstable();
    columns.dedup();
    let (rows, width) = (of.words() / stride, RowTable::padded(columns.len() as u32));
    let room = rows.max(FEWEST_ROWS).next_power_of_two();
    if u64::from(room) * u64::from(width) > i32::MAX as u64 {
        return invalid(format!("an array of {rows} rows is too large for a gather to have a gradient"));
    }
    let sums = queue.array(&Count::fixed(room), width as usize)?;
    queue.push(Op::Clear(sums.view().clone()))?;

    let (kernel, numbers) =
        (queue.kernel(), queue.device.upload("a gather's numbers", &[1f32.to_bits(), 0, rows - 1])?);
    let (tape, row) = (&kernel.tape, kernel.thread().row(values));
    if is_coherent {
        tape.expect_coherent_rows();
    }
    let (slot, cells) = (tape.bind("sums", sums.view(), 1), tape.bind("numbers", &numbers, 1));
    let mut seeds = Vec::new();
    for gather in gathers {
        let index = row.int(gather.index).min(tape.first(cells).int(LAST_ROW));
        let targets = RowTable { slot, offset: 0, rows: room, columns: width }.row(tape, index);
        let place = |column| columns.binary_search(&column).expect("all columns were collected");
        seeds.extend(gather.columns.iter().map(|&[column, source]| (targets[place(column)], row.real(source))));
    }
    let [factor, fault] = [ONE, FAULT].map(|column| Cell { slot: cells, column });
    tape.backward(&seeds, &[], Gradients { sums: slot, factor, fault });
    kernel.run("gather_backward", count.clone())?;

    // Backends leave out what is not finite, or add anything. It must not pass for a gradient.
    let kernel = queue.kernel();
    let poison = kernel.first("numbers", &numbers).int(FAULT).equals(0).select_int(0, f32::NAN.to_bits());
    let row = poisoned(&kernel.read(&[&sums])[..columns.len()], poison);
    let values = kernel.write("gather_gradients", Count::fixed(rows), &row)?.detach();
    queue.push(Op::Clear(numbers.slice(FAULT, 1)))?;
    let columns = columns.into_iter().zip(0..).map(<[u32; 2]>::from).collect();
    Ok(Term { of, columns, values, count: Count::fixed(rows), picks: None })
}
