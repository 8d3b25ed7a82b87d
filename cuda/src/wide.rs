//! Prints steps on tiles as calls into wide.cu, which takes any width, in f16.
//!
//! The operands of the weights' gradients are [spilled](Spilled). Other tiles lie in their warp's arena, in the block's
//! scratch memory.

use std::ops::Range;

use hashfield_core::kernel::{Formula, Kernel, Step, Tile};

use crate::arena::Arena;
use crate::kernels;
use crate::matrix::{FRAGMENT_WORDS, UNIT_WORDS, half_finisher, is_unpacked, units};
use crate::outer::{self, Spilled};
use crate::rows::{Frame, Tiles, define_columns, list};
use crate::weights::Weights;

/// A block's rows are then one piece of the scratch columns.
const WARPS: u32 = 4;
/// The units of input that a block fetches ahead. With 2, four layers of 256 take an eighth longer on an H100.
const DEPTH: u32 = 4;
/// The most units that a product sums at once, in half of a thread's registers. Each loaded input serves them all.
const PRODUCT_UNITS: u32 = 8;
/// The most units that are loaded at once for a formula, from all of its other tiles.
const FORMULA_UNITS: u32 = 8;
/// The units that a map makes at once.
const MAP_UNITS: u32 = 2;

struct Printer<'k> {
    kernel: &'k Kernel,
    spilled: Spilled<'k>,
    weights: Weights<'k>,
    arena: Arena,
    /// What each tile has of the arena: for its fragments, and for its unrounded columns.
    places: Vec<Vec<Range<u32>>>,
    code: String,
    tiles: Tiles,
}

pub fn print(kernel: &Kernel, frame: Frame) -> Tiles {
    let operands = outer::operands(kernel);
    // The warps of a render go their own ways, and each fetches all weights.
    let (team, depth) = if frame == Frame::Render { (1, 1) } else { (WARPS, DEPTH) };
    let team_words = 2 * depth * PRODUCT_UNITS * FRAGMENT_WORDS;
    let constants = format!("constexpr int TEAM = {team}, DEPTH = {depth};\n");
    let mut tiles = Tiles {
        library: [kernels::MATRIX, &constants, kernels::WIDE].concat(),
        threads: 32 * WARPS,
        batch: 32 * team,
        blocks: 2,
        shared_bytes: 4 * (WARPS * UNIT_WORDS + WARPS / team * team_words),
        ..Tiles::default()
    };
    emit!(tiles.before_loop, "u32 *const row_stage = dynamic_shared + warp() * UNIT_WORDS;");
    emit!(
        tiles.before_loop,
        "u32 *const weight_stage = dynamic_shared + {WARPS} * UNIT_WORDS + warp() / TEAM * {team_words};"
    );
    let printer = Printer {
        kernel,
        spilled: Spilled { kernel, tiles: &operands },
        weights: Weights::new(kernel, frame, false),
        arena: Arena::default(),
        places: vec![Vec::new(); kernel.tiles.len()],
        code: String::new(),
        tiles,
    };
    printer.print()
}

impl Printer<'_> {
    fn print(mut self) -> Tiles {
        let last_reads = self.kernel.last_reads();
        for (index, step) in self.kernel.steps.iter().enumerate() {
            self.step(step);
            for Tile(tile) in step.tiles_read().into_iter().filter(|tile| last_reads[tile.0 as usize] == index) {
                self.places[tile as usize].drain(..).for_each(|place| self.arena.release(&place));
            }
            self.tiles.steps.push(std::mem::take(&mut self.code));
        }
        let (mut tiles, arena) = (self.tiles, self.arena.peak() * UNIT_WORDS);
        self.spilled.add_to(&mut tiles);
        tiles.block_scratch = WARPS * arena;
        emit!(
            tiles.before_loop,
            "u32 *const arena = scratch_end(spilled, capacity) + u64(blockIdx.x * {WARPS} + warp()) * {arena};"
        );
        tiles
    }

    fn step(&mut self, step: &Step) {
        if let Some(tile) = step.tile_defined() {
            let address = if self.spilled.contains(tile) { self.spilled.address(tile) } else { self.claim(tile, 1) };
            emit!(self.code, "const Stored<{}> t{} = {{{address}}};", self.width(tile), tile.0);
        }
        match *step {
            Step::Pack(tile, ref columns) => {
                let row = list(columns);
                if is_unpacked(self.kernel, tile) {
                    emit!(self.code, "const float row{}[] = {row};", tile.0);
                }
                emit!(self.code, "pack_stored(t{}, row_stage, {row}, alive);", tile.0);
            }
            Step::Unpack(Tile(tile), ref columns) => {
                define_columns(&mut self.code, columns, |at| format!("row{tile}[{at}]"))
            }
            Step::Dense { output, matrix, transposed, input: Tile(input), ref then } => {
                let layer = self.weights.layer(&mut self.tiles, matrix, transposed);
                self.make(output, Some(format!("weight_stage, {layer}, t{input}, ")), then.as_ref());
            }
            Step::Map(output, ref formula) => self.make(output, None, Some(formula)),
            _ => {}
        }
    }

    /// Prints a product of these operands, or else a map.
    fn make(&mut self, output: Tile, product: Option<String>, formula: Option<&Formula>) {
        let (Tile(tile), all) = (output, units(self.width(output)));
        let (then, others) = half_finisher(self.kernel, formula, output, product.is_some());
        let (function, most) =
            if product.is_some() { ("dense_stored", PRODUCT_UNITS) } else { ("map_stored", MAP_UNITS) };
        let most = (FORMULA_UNITS / others.len().max(1) as u32).clamp(1, most);
        let step = all.div_ceil(all.div_ceil(most));
        let mut also = "[](int, const Sums (&)[2]) {}".to_owned();
        if is_unpacked(self.kernel, output) {
            also = format!("row{tile}");
            let address = self.claim(output, 2);
            emit!(self.code, "const Columns {also} = {{{address}}};");
        }
        let others: String = others.iter().map(|Tile(other)| format!(", t{other}")).collect();
        emit!(self.code, "{function}<{step}>(t{tile}, {}{then}, {also}{others});", product.unwrap_or_default());
    }

    /// The address of room in the arena, for as long as `tile` is read, of so many `halves` for each of its elements.
    fn claim(&mut self, tile: Tile, halves: u32) -> String {
        let place = self.arena.take(halves * units(self.width(tile)));
        format!("arena + {} * UNIT_WORDS", self.places[tile.0 as usize].push_mut(place).start)
    }

    fn width(&self, tile: Tile) -> u32 {
        self.kernel.tiles[tile.0 as usize]
    }
}
