//! A table of floats in NumPy's `.npy` format.

use npyz::{NpyFile, Order};

use super::values::Parsed;

/// The rows of a table with `COLUMNS` columns.
pub(super) fn rows<const COLUMNS: usize>(bytes: &[u8]) -> Parsed<Vec<[f64; COLUMNS]>> {
    check_header(bytes)?;
    let file = NpyFile::new(bytes).map_err(|cause| format!("its header is malformed: {cause}"))?;
    let count = match *file.shape() {
        [count, columns] if count > 0 && columns == COLUMNS as u64 => count as usize,
        ref shape => return Err(format!("its shape is {shape:?}; expected rows of {COLUMNS} numbers")),
    };
    let (order, kind) = (file.order(), file.dtype().descr());
    let values: std::io::Result<Vec<f64>> = match file.try_data() {
        Ok(doubles) => doubles.take(bytes.len()).collect(),
        Err(file) => {
            let singles = file.data::<f32>().map_err(|_| format!("it holds {kind}; expected 32- or 64-bit floats"))?;
            singles.take(bytes.len()).map(|value| value.map(f64::from)).collect()
        }
    };
    let values = values.map_err(|_| format!("it is too short for the {count} rows that it announces"))?;
    let at = |row: usize, column: usize| {
        values[if order == Order::C { row * COLUMNS + column } else { column * count + row }]
    };
    Ok((0..count).map(|row| std::array::from_fn(|column| at(row, column))).collect())
}

/// Refuses a header that would make the parser allocate, recurse or multiply without bound.
fn check_header(bytes: &[u8]) -> Parsed<()> {
    let header = match bytes.strip_prefix(b"\x93NUMPY").ok_or("this is not a NumPy array")? {
        [1, _, a, b, rest @ ..] => rest.get(..u16::from_le_bytes([*a, *b]).into()),
        [_, _, a, b, c, d, rest @ ..] => rest.get(..u32::from_le_bytes([*a, *b, *c, *d]) as usize),
        _ => None,
    };
    let header = header.ok_or("the file is cut short")?;
    let count = |class: fn(&u8) -> bool| header.iter().filter(|&byte| class(byte)).count();
    if count(|byte| b"([{".contains(byte)) > 2 || count(u8::is_ascii_digit) > 12 {
        return Err("its header is not that of a table of floats".to_owned());
    }
    Ok(())
}
