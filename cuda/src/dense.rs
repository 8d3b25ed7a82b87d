//! Prints steps on tiles as calls into dense.cu, which takes any width, in f32.

use hashfield_core::kernel::{Kernel, Step, Tile};

use crate::arena::Arena;
use crate::kernels;
use crate::rows::{Tiles, define_columns, finisher, list, matrix_literal};
use crate::scalars::pointer;

/// Rows in a block: dense.cu's `BATCH`.
const BATCH: u32 = 128;

pub fn print(kernel: &Kernel) -> Tiles {
    let last_reads = kernel.last_reads();
    let (mut arena, mut places) = (Arena::default(), vec![0..0; kernel.tiles.len()]);
    let mut steps = Vec::new();
    for (index, step) in kernel.steps.iter().enumerate() {
        let mut code = String::new();
        if let Some(Tile(tile)) = step.tile_defined() {
            let width = kernel.tiles[tile as usize];
            places[tile as usize] = arena.take(width);
            emit!(code, "const Tile t{tile} = {{tiles + {} * BATCH, {width}}};", places[tile as usize].start);
        }
        print_step(&mut code, kernel, step);
        for tile in step.tiles_read().into_iter().filter(|tile| last_reads[tile.0 as usize] == index) {
            arena.release(&places[tile.0 as usize]);
        }
        steps.push(code);
    }
    let block_scratch = arena.peak() * BATCH;
    Tiles {
        library: kernels::DENSE.into(),
        steps,
        before_loop: format!(
            "u32 *const tiles = scratch_end(spilled, capacity) + u64(blockIdx.x) * {block_scratch};\n"
        ),
        threads: BATCH,
        batch: BATCH,
        blocks: 3,
        // What `outer` stages; `dense` needs less.
        shared_bytes: 4 * 2 * 32 * (BATCH + 4),
        block_scratch,
        ..Tiles::default()
    }
}

fn print_step(code: &mut String, kernel: &Kernel, step: &Step) {
    let then = |formula, output| {
        let (lambda, others) = finisher(formula, output);
        others.iter().fold(lambda, |text, Tile(other)| format!("{text}, t{other}"))
    };
    match *step {
        Step::Pack(Tile(tile), ref columns) => {
            emit!(code, "pack(t{tile}, {}, alive);", list(columns))
        }
        Step::Unpack(Tile(tile), ref columns) => define_columns(code, columns, |at| format!("t{tile}.own({at})")),
        Step::Dense { output, matrix, transposed, input: Tile(input), then: ref formula } => {
            let (parameters, matrix) = (pointer(kernel, matrix.slot), matrix_literal(matrix));
            let then = then(formula.as_ref(), output);
            emit!(code, "dense(t{}, {parameters}, {matrix}, {transposed}, t{input}, {then});", output.0);
        }
        Step::Map(output, ref formula) => {
            emit!(code, "map(t{}, {});", output.0, then(Some(formula), output))
        }
        Step::Outer { matrix, left: Tile(left), right: Tile(right) } => {
            emit!(code, "outer(gradients, {}, t{left}, t{right});", matrix_literal(matrix));
        }
        _ => {}
    }
}
