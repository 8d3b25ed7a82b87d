//! Loads, stores, guards and reductions, on integers and so exactly.

use std::sync::Arc;

use hashfield_core::kernel::{Kernel, Matrix, Tape};
use hashfield_core::op::{Call, Count, Op};

use super::run;
use crate::harness::{Bench, Cases, POISON, Rows, Word};
use crate::support::{Outcome, Rng, equal};

pub fn add(cases: &mut Cases) {
    for stride in [1, 2, 3, 4, 8] {
        cases.add(&format!("rows/stride-{stride}"), move |bench| strided(bench, stride));
    }
    cases.add("rows/some-columns", some_columns);
    cases.add("rows/one-buffer-read-twice", one_buffer_read_twice);
    cases.add("rows/uniforms", uniforms);
    cases.add("rows/guards", guards);
    cases.add("rows/reductions", |bench| reductions(bench, &Rows::all(), false));
    cases.add("rows/reductions-beside-tiles", |bench| reductions(bench, &Rows::all(), true));
    cases.add("rows/reductions-large", |bench| reductions(bench, &[Rows::large(true)], false));
    cases.add("rows/large-count", large_count);
}

fn random(seed: u64, words: usize) -> Vec<u32> {
    let rng = &mut Rng::new(seed);
    (0..words).map(|_| rng.bits()).collect()
}

/// Each kind of index, loaded and stored: `own` is updated in place, and `sent` gets the old row at a chosen place.
fn strided(bench: &Bench, stride: usize) -> Outcome {
    const TABLE_ROWS: usize = 11;
    let (tape, width) = (Tape::new(), stride as u32);
    let [from, to] = [0, 1].map(|column| tape.row(tape.slot("indices", 2)).int(column));
    let (own, table) = (tape.row(tape.slot("own", width)), tape.slot("table", width));
    let old: Vec<_> = (0..width).map(|column| own.int(column)).collect();
    for (column, &value) in (0..).zip(&old) {
        let shared = tape.first(table).int(width + column);
        own.set_int(column, value + tape.row_at(table, from).int(column) * 3 + (shared ^ tape.row_number()));
        tape.row_at(tape.slot("sent", width), to).set_int(column, value);
    }
    tape.first(tape.slot("ran", width)).set_int(width + 1, 1);
    let kernel = tape.finish("strided")?;

    // Both views end in part of a row, which is no row.
    let table = random(1, (TABLE_ROWS + 1) * stride - 1);
    bench.each(&Rows::all(), |rows| {
        let (old, sent_rows) = (random(2, rows.live * stride), rows.live.max(3) - 2);
        // The last of these is row 0 again if its product with the stride wraps.
        let beyond = [u32::MAX, 1 << 31, u32::MAX.div_ceil(width.max(2))];
        let indices: Vec<_> = (0..rows.live)
            .map(|row| match row % 5 {
                4 => [beyond[row % 3]; 2],
                _ => [(row * 7 % (TABLE_ROWS + 2)) as u32, (rows.live - 1 - row) as u32],
            })
            .collect();
        let mut sent = vec![POISON; (sent_rows + 1) * stride - 1];
        let slots = [
            ("indices", &rows.cycle(2, &indices)[..]),
            ("table", &table),
            ("own", &rows.cycle(stride, &old)),
            ("sent", &sent),
            ("ran", &vec![0; stride + 2]),
        ];
        let [_, _, own, sent_buffer, ran] = run(bench, &kernel, rows, slots)?;
        let mut new = Vec::new();
        for (word, &value) in old.iter().enumerate() {
            let (row, column) = (word / stride, word % stride);
            let [from, to] = indices[row].map(|index| index as usize);
            let looked_up = table[from.min(TABLE_ROWS - 1) * stride + column];
            new.push(value.wrapping_add(looked_up.wrapping_mul(3)).wrapping_add(table[stride + column] ^ row as u32));
            if to < sent_rows {
                sent[to * stride + column] = value;
            }
        }
        bench.expect_bits(&own, &new)?;
        bench.expect_bits(&sent_buffer, &sent)?;
        bench.expect_at(&ran, [(stride + 1, Word::Bits((rows.live > 0).into()))].into_iter())
    })
}

/// A backend that moves whole rows must keep the columns that are not stored, and the last of two stores.
fn some_columns(bench: &Bench) -> Outcome {
    let tape = Tape::new();
    let row = tape.row(tape.slot("rows", 8));
    let [a, b] = [row.int(2), row.int(7)];
    for (column, value) in [(1, b), (2, b), (3, a), (5, a), (1, a + b)] {
        row.set_int(column, value);
    }
    let kernel = tape.finish("some_columns")?;
    bench.each(&Rows::up_to(257), |rows| {
        let old = random(3, 8 * rows.live);
        let [buffer] = run(bench, &kernel, rows, [("rows", &rows.cycle(8, &old))])?;
        let new = old.chunks(8).flat_map(|r| [r[0], r[2].wrapping_add(r[7]), r[7], r[2], r[4], r[2], r[6], r[7]]);
        bench.expect(&buffer, new.map(Word::Bits))
    })
}

/// Eight slots, the most that a kernel has; seven of them and the live count overlap in one buffer.
fn one_buffer_read_twice(bench: &Bench) -> Outcome {
    let names = ["a", "b", "c", "d", "e", "f", "g"];
    let tape = Tape::new();
    let sum = names.iter().fold(tape.int(0), |sum, name| sum * 3 + tape.row(tape.slot(name, 1)).int(0));
    tape.row(tape.slot("sums", 1)).set_int(0, sum);
    let words = [&[90], &random(4, 120)[..]].concat();
    let (source, sums) = (bench.buffer("source", 1, &words)?, bench.output("sums", 1, 100)?);
    let windows = [0, 1, 2, 3, 4, 5, 6].map(|start| source.view.slice(start, 100));
    let views: Vec<_> = names.into_iter().zip(&windows).chain([sums.named()]).collect();
    let count = Count::live(&source.view, 0, 100);
    bench.run(&[Op::rows(&tape.finish("windows")?, count, &views)?])?;
    let sum = |window: &[u32]| window.iter().fold(0u32, |sum, &word| sum.wrapping_mul(3).wrapping_add(word));
    bench.expect(&sums, words.windows(7).take(90).map(sum).map(Word::Bits))
}

/// One kernel with other uniforms in each op. It skips one, and is given one more than it needs.
fn uniforms(bench: &Bench) -> Outcome {
    let tape = Tape::new();
    tape.row(tape.slot("results", 1)).set_int(0, tape.uniform(0) * tape.row_number() + (tape.uniform(2) >> 1));
    let (kernel, results) = (tape.finish("uniforms")?, bench.output("results", 1, 200)?);
    let uniforms = [random(5, 4), random(6, 4)];
    let op = |half: usize| -> Outcome<_> {
        let call = Call::new(&kernel, &[("results", &results.view.slice(100 * half as u32, 100))])?;
        Ok(Op::Rows(Count::fixed(100), Call { uniforms: uniforms[half].clone(), ..call }))
    };
    bench.run(&[op(0)?, op(1)?])?;
    let expected =
        uniforms.iter().flat_map(|words| (0..100).map(|row| words[0].wrapping_mul(row).wrapping_add(words[2] >> 1)));
    bench.expect(&results, expected.map(Word::Bits))
}

/// A store and a reduction before, between and after two guards.
fn guards(bench: &Bench) -> Outcome {
    let tape = Tape::new();
    let depth = tape.row(tape.slot("depths", 1)).int(0);
    for stage in 0..3 {
        if stage > 0 {
            tape.guard(tape.int(stage - 1).lt(depth));
        }
        tape.row(tape.slot("reached", 3)).set_int(stage, tape.row_number());
        tape.first(tape.slot("tallies", 1)).add_int(stage, tape.row_number() + 1);
    }
    let kernel = tape.finish("guards")?;
    // Mixed rows, then enough that stop early to fill a workgroup.
    let pool: Vec<_> = random(5, 300).iter().map(|bits| bits % 3).chain([0; 601]).collect();
    bench.each(&Rows::all(), |rows| {
        let depths = rows.cycle(1, &pool);
        let slots = [("depths", &depths[..]), ("reached", &rows.poison(3)), ("tallies", &[0; 3])];
        let [_, reached, tallies] = run(bench, &kernel, rows, slots)?;
        let passing = |stage: usize| (0..rows.live).filter(|&row| depths[row] as usize >= stage).collect::<Vec<_>>();
        let stores = (0..3)
            .flat_map(|stage| passing(stage).into_iter().map(move |row| (3 * row + stage, Word::Bits(row as u32))));
        bench.expect_at(&reached, stores)?;
        bench.expect_bits(&tallies, &[0, 1, 2].map(|stage| passing(stage).iter().map(|&row| row as u32 + 1).sum()))
    })
}

/// With `tiled`, the real passes through a dense layer of one weight, since such kernels are scheduled differently.
fn reducer(tiled: bool) -> Outcome<Arc<Kernel>> {
    let tape = Tape::new();
    let (row, cells) = (tape.row(tape.slot("rows", 2)), tape.first(tape.slot("cells", 1)));
    let (mut real, int) = (row.real(0), row.int(1));
    if tiled {
        let matrix = Matrix { slot: tape.slot("weight", 1), offset: 0, rows: 1, columns: 1, bias: None };
        real = tape.vector(&[real]).dense(matrix).columns()[0];
    }
    // No value is zero for a dead row, whatever that loads.
    cells.add_real(0, real + 1.0);
    cells.add_int(1, int | 1);
    cells.max_int(2, int | 1 << 20);
    cells.or_int(3, 1 << (tape.row_number() / 70));
    cells.max_int(5, tape.row_number());
    cells.add_real(0, real * real);
    Ok(tape.finish("reductions")?)
}

fn reductions(bench: &Bench, sizes: &[Rows], tiled: bool) -> Outcome {
    let kernel = reducer(tiled)?;
    let pool: Vec<_> = random(6, 2053).into_iter().map(|bits| [((bits % 7) as f32 - 3.0).to_bits(), bits]).collect();
    bench.each(sizes, |rows| {
        let mut cells = [0.5f32.to_bits(), 77, 9, 1 << 31, POISON, 40];
        let slots = [("rows", &rows.cycle(2, &pool)[..]), ("weight", &[1.0f32.to_bits()]), ("cells", &cells)];
        let [.., buffer] = run(bench, &kernel, rows, slots)?;
        for (row, &[real, int]) in (0..rows.live as u32).zip(pool.iter().cycle()) {
            let real = f32::from_bits(real);
            cells[0] = (f32::from_bits(cells[0]) + real + 1.0 + real * real).to_bits();
            cells[1] = cells[1].wrapping_add(int | 1);
            cells[2] = cells[2].max(int | 1 << 20);
            cells[3] |= 1 << (row / 70 % 32);
            cells[5] = cells[5].max(row);
        }
        bench.expect_bits(&buffer, &cells)
    })
}

/// More rows than one axis of a launch holds at 256 a workgroup. Launched indirectly, they would silently not run.
fn large_count(bench: &Bench) -> Outcome {
    const ROWS: u32 = 65_535 * 256 + 300;
    let tape = Tape::new();
    let visits = tape.row(tape.slot("visits", 1));
    visits.set_int(0, visits.int(0) + (tape.row_number() & 255) + 1);
    let kernel = tape.finish("visits")?;
    let once: Vec<_> = (1..=256).collect();
    let mut expected = once.repeat(ROWS as usize / 256 + 1);
    expected.truncate(ROWS as usize);
    expected.extend([0; 500]);
    bench.each(&[Rows::counted(ROWS, expected.len()), Rows::fixed(ROWS as usize)], |rows| {
        let visits = bench.device.zeros("visits", expected.len() as u64)?;
        bench.device.run(&[Op::rows(&kernel, rows.count(bench)?, &[("visits", &visits)])?])?;
        let actual: Vec<u32> = bench.device.read(&visits)?.wait()?;
        if actual == expected { Ok(()) } else { equal("visits", &actual, &expected) }
    })
}
