//! Prints steps on tiles as calls into mma.cu, and decides what lives in shared memory.
//!
//! Three things want it: the weights, the tiles that the forward pass leaves for the backward pass, and the two operands
//! of each `Outer`, which all warps read. Only the last must be there. Weights that do not fit are streamed through the
//! cache, and tiles that do not fit stay in registers, for the compiler to spill.

use std::ops::Range;

use hashfield_core::kernel::{Formula, Kernel, Matrix, Step, Tile};

use crate::arena::Arena;
use crate::rows::{COUNTER_WORDS, Tiles, finisher, list, matrix_literal};
use crate::scalars::pointer;
use crate::{Target, kernels, knob};

/// A tile takes half its width in registers, and a layer needs two tiles.
const MAX_WIDTH: u32 = 256;
const FRAGMENT_WORDS: u32 = 128;
const UNIT_WORDS: u32 = 256;
/// The most registers that a thread spends on keeping gradients of weights from one batch to the next.
const SUM_REGISTERS: u32 = 96;
/// Shared memory that the driver and the reductions take from each block.
const RESERVED_BYTES: u32 = 2048;

fn units(width: u32) -> u32 {
    width.div_ceil(16)
}

/// `None` if the kernel is f32 or too wide for tensor cores.
pub fn print(kernel: &Kernel, target: Target) -> Option<Tiles> {
    if !kernel.half || kernel.tiles.iter().any(|&width| width > MAX_WIDTH) {
        return None;
    }
    let saved: Vec<Tile> = (0..kernel.tiles.len() as u32)
        .map(Tile)
        .filter(|tile| {
            kernel
                .steps
                .iter()
                .any(|step| matches!(step, Step::Outer { .. }) && step.tiles_read().contains(tile))
        })
        .collect();
    let attempt = |warps, blocks, resident, parked: usize| {
        let printer = Printer::new(kernel, warps, resident, &saved[..parked]);
        let keeps_sums = printer.keeps_sums;
        let tiles = Tiles { blocks, ..printer.print() };
        (blocks * (tiles.shared_bytes + RESERVED_BYTES) <= target.shared_bytes
            && (blocks == 1 || keeps_sums))
            .then_some(tiles)
    };
    // Two small blocks beat one large one, because one computes while the other waits at a barrier. Narrow layers
    // without gradients need so few registers that four fit.
    let narrow = saved.is_empty() && kernel.tiles.iter().all(|&width| width <= 64);
    let several = [knob("BLOCKS", 4), 3, 2]
        .into_iter()
        .filter(|&blocks| (narrow || blocks == 2) && knob("TWO", 1) == 1);
    several.into_iter().find_map(|blocks| attempt(4, blocks, true, saved.len())).or_else(|| {
        let mut shapes =
            [(8, true), (8, false), (4, true), (4, false), (2, false), (1, false)].into_iter();
        shapes.find_map(|(warps, resident)| {
            (0..=saved.len().min(knob("PARK", 99) as usize))
                .rev()
                .find_map(|parked| attempt(warps, 1, resident, parked))
        })
    })
}

/// How a block's warps divide a matrix's gradient: mma.cu's `Outer`.
#[derive(Clone, Copy)]
struct Division {
    matrix: Matrix,
    down: u32,
    across: u32,
}

impl Division {
    /// The division with the fewest products for a warp, and then the fewest registers and loads.
    fn best(matrix: Matrix, warps: u32) -> Self {
        let powers = || (0..=warps.ilog2()).map(|power| 1 << power);
        let all =
            powers().flat_map(|down| powers().map(move |across| Self { matrix, down, across }));
        let cost = |division: &Self| {
            let (high, wide) = division.fragments();
            (high * wide * division.down * division.across, high * wide, high + wide)
        };
        all.filter(|division| division.down * division.across <= warps)
            .min_by_key(cost)
            .expect("one warp is a division")
    }

    fn fragments(self) -> (u32, u32) {
        (
            units(self.matrix.rows).div_ceil(self.down),
            units(self.matrix.columns).div_ceil(self.across),
        )
    }

    fn registers(self) -> u32 {
        let (high, wide) = self.fragments();
        8 * high * (wide + u32::from(self.matrix.bias.is_some()))
    }

    fn type_name(self, warps: u32) -> String {
        let Self { matrix: Matrix { rows, columns, bias, .. }, down, across } = self;
        format!("Outer<{rows}, {columns}, {}, {warps}, {down}, {across}>", bias.is_some())
    }
}

struct Printer<'k> {
    kernel: &'k Kernel,
    warps: u32,
    resident: bool,
    /// The tiles that stay in the arena from their definition to their last use.
    parked: &'k [Tile],
    /// One for each matrix that gets a gradient.
    divisions: Vec<Division>,
    /// Whether their sums stay in registers until the block's last batch.
    keeps_sums: bool,

    arena: Arena,
    places: Vec<Option<Range<u32>>>,
    /// Whether each tile's variable may be read. A parked tile's is read once, so that its registers are free again.
    in_registers: Vec<bool>,
    /// What other warps may still be reading of this warp's arena.
    lent: Vec<Range<u32>>,
    /// Whether this warp has written to its arena since the last barrier.
    wrote: bool,
    /// Each matrix and direction that has been laid out, and where.
    weights: Vec<((Matrix, bool), u32)>,
    weight_words: u32,
    names: u32,
    code: String,
    tiles: Tiles,
}

impl<'k> Printer<'k> {
    fn new(kernel: &'k Kernel, warps: u32, resident: bool, parked: &'k [Tile]) -> Self {
        let mut divisions = Vec::<Division>::new();
        for step in &kernel.steps {
            if let &Step::Outer { matrix, .. } = step
                && !divisions.iter().any(|division| division.matrix == matrix)
            {
                divisions.push(Division::best(matrix, warps));
            }
        }
        Self {
            kernel,
            warps,
            resident,
            parked,
            keeps_sums: divisions.iter().map(|division| division.registers()).sum::<u32>()
                <= knob("SUMS", SUM_REGISTERS),
            divisions,
            arena: Arena::default(),
            places: vec![None; kernel.tiles.len()],
            in_registers: vec![false; kernel.tiles.len()],
            lent: Vec::new(),
            wrote: false,
            weights: Vec::new(),
            weight_words: 0,
            names: 0,
            code: String::new(),
            tiles: Tiles { library: kernels::MMA, threads: 32 * warps, ..Tiles::default() },
        }
    }

    fn print(mut self) -> Tiles {
        let last_reads = self.kernel.last_reads();
        for (index, step) in self.kernel.steps.iter().enumerate() {
            self.step(step);
            step.tiles_read()
                .into_iter()
                .filter(|tile| last_reads[tile.0 as usize] == index)
                .for_each(|tile| self.release(tile));
            self.tiles.steps.push(std::mem::take(&mut self.code));
        }

        let Self { mut tiles, warps, .. } = self;
        let arena = self.arena.peak() * UNIT_WORDS;
        let (resident_words, streamed_words) =
            if self.resident { (self.weight_words, 0) } else { (0, self.weight_words) };
        (tiles.shared_bytes, tiles.fixed_scratch) =
            (4 * (resident_words + warps * arena), streamed_words);
        emit!(tiles.before_loop, "constexpr u32 ARENA = {arena};");
        emit!(
            tiles.before_loop,
            "u32 *const arenas = dynamic_shared + {resident_words}, *const arena = arenas + warp() * ARENA;"
        );
        emit!(tiles.before_loop, "__syncthreads();");
        if !self.lent.is_empty() {
            emit!(tiles.end_of_batch, "__syncthreads();");
        }
        for (number, division) in self.divisions.iter().enumerate().filter(|_| self.keeps_sums) {
            emit!(tiles.before_loop, "{} sums{number};", division.type_name(warps));
            emit!(
                tiles.after_loop,
                "sums{number}.flush(gradients, {});",
                matrix_literal(division.matrix)
            );
        }
        tiles
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Pack(tile, ref columns) => {
                let place = self.claim(units(self.width(tile)));
                let alive = if self.divisions.is_empty() { "true" } else { "alive" };
                emit!(
                    self.code,
                    "pack(arena + {} * UNIT_WORDS, {}, {alive});",
                    place.start,
                    list(columns)
                );
                if self.is_unpacked(tile) {
                    emit!(self.code, "const float row{}[] = {};", tile.0, list(columns));
                }
                self.places[tile.0 as usize] = Some(place);
                if !self.parked.contains(&tile) {
                    let (name, width) = (self.read(tile), self.width(tile));
                    emit!(self.code, "const Tile<{width}> t{} = {name};", tile.0);
                    self.in_registers[tile.0 as usize] = true;
                    self.release(tile);
                }
            }
            Step::Unpack(Tile(tile), ref columns) => {
                for (column, value) in columns.iter().enumerate() {
                    value.iter().for_each(|value| {
                        emit!(self.code, "const float {value} = row{tile}[{column}];")
                    });
                }
            }
            Step::Dense { output, matrix, transposed, input, ref then } => {
                let (weights, input) = (self.weights(matrix, transposed), self.read(input));
                let operands = format!(
                    "{weights}, {}, {}, {input}, ",
                    pointer(self.kernel, matrix.slot),
                    matrix_literal(matrix)
                );
                self.make(output, "dense", &operands, then.as_ref());
            }
            Step::Map(output, ref formula) => self.make(output, "map", "", Some(formula)),
            Step::Outer { matrix, left, right } => self.outer(matrix, [left, right]),
            _ => {}
        }
    }

    fn make(&mut self, output: Tile, function: &str, operands: &str, formula: Option<&Formula>) {
        let (Tile(tile), width) = (output, self.width(output));
        let then = finisher(formula, output, "int u, int m, int i", |input| {
            format!("element({}.at[u][m], i)", self.read(input))
        });
        let mut also = String::new();
        if self.is_unpacked(output) {
            let stage = self.claim(2);
            self.arena.release(&stage);
            emit!(self.code, "float row{tile}[{width}];");
            also = format!("unpack(arena + {} * UNIT_WORDS, u, sums, row{tile});", stage.start);
        }
        let also = format!("[&](int u, const Sums (&sums)[2]) {{ {also} }}");
        emit!(self.code, "const auto t{tile} = {function}<{width}>({operands}{then}, {also});");
        self.in_registers[tile as usize] = true;
        if self.parked.contains(&output) {
            self.park(output);
        }
    }

    fn outer(&mut self, matrix: Matrix, operands: [Tile; 2]) {
        let places = operands
            .map(|tile| self.places[tile.0 as usize].clone().unwrap_or_else(|| self.park(tile)));
        if self.wrote {
            self.barrier();
        }
        let [left, right] =
            places.each_ref().map(|place| format!("arenas + {} * UNIT_WORDS", place.start));
        let number = self
            .divisions
            .iter()
            .position(|division| division.matrix == matrix)
            .expect("every Outer has one");
        if self.keeps_sums {
            emit!(self.code, "sums{number}.add({left}, {right}, ARENA);");
        } else {
            let (sums, matrix) =
                (self.divisions[number].type_name(self.warps), matrix_literal(matrix));
            emit!(
                self.code,
                "{{ {sums} sums; sums.add({left}, {right}, ARENA); sums.flush(gradients, {matrix}); }}"
            );
        }
        self.lent.extend(places);
        operands
            .into_iter()
            .filter(|tile| !self.parked.contains(tile))
            .for_each(|tile| self.release(tile));
    }

    /// An expression for a matrix's fragments, which are laid out on first use.
    fn weights(&mut self, matrix: Matrix, transposed: bool) -> String {
        let Matrix { rows, columns, .. } = matrix;
        let key = (Matrix { bias: None, ..matrix }, transposed && !self.resident);
        let known = self.weights.iter().find(|(other, _)| *other == key).map(|&(_, offset)| offset);
        let offset = known.unwrap_or(self.weight_words);
        let at = if self.resident {
            format!("dynamic_shared + {offset}")
        } else {
            format!("scratch + {}", COUNTER_WORDS + offset)
        };
        if known.is_none() {
            let fragments = units(rows) * units(columns);
            self.weights.push((key, offset));
            self.weight_words += fragments * FRAGMENT_WORDS;
            let from = format!("{}, {}", pointer(self.kernel, matrix.slot), matrix_literal(matrix));
            if self.resident {
                emit!(
                    self.tiles.before_loop,
                    "make_resident<{}>({at}, {from});",
                    self.warps
                );
            } else {
                let (pass, most) = self.tiles.weights_pass.get_or_insert_default();
                emit!(pass, "make_streamed({at}, {from}, {transposed});");
                *most = fragments.max(*most);
            }
        }
        if self.resident {
            format!("Resident<{columns}, {transposed}>{{{at}}}")
        } else {
            format!("Streamed<{}>{{{at}}}", if transposed { rows } else { columns })
        }
    }

    /// The name of a variable that holds `tile` now.
    fn read(&mut self, tile: Tile) -> String {
        let index = tile.0 as usize;
        if self.in_registers[index] {
            self.in_registers[index] = !self.parked.contains(&tile);
            return format!("t{index}");
        }
        let start = self.places[index].as_ref().expect("a tile is in registers or parked").start;
        self.names += 1;
        emit!(
            self.code,
            "const auto fetched{} = fetch<{}>(arena + {start} * UNIT_WORDS);",
            self.names,
            self.width(tile)
        );
        format!("fetched{}", self.names)
    }

    fn park(&mut self, tile: Tile) -> Range<u32> {
        let place = self.claim(units(self.width(tile)));
        emit!(self.code, "park(arena + {} * UNIT_WORDS, t{});", place.start, tile.0);
        self.places[tile.0 as usize] = Some(place.clone());
        place
    }

    /// Room in the arena that can be written at once.
    fn claim(&mut self, units: u32) -> Range<u32> {
        let place = self.arena.take(units);
        if self.lent.iter().any(|lent| lent.start < place.end && place.start < lent.end) {
            self.barrier();
        }
        self.wrote = true;
        place
    }

    fn release(&mut self, tile: Tile) {
        if let Some(place) = self.places[tile.0 as usize].take() {
            self.arena.release(&place);
        }
    }

    fn barrier(&mut self) {
        emit!(self.code, "__syncthreads();");
        self.lent.clear();
        self.wrote = false;
    }

    fn width(&self, tile: Tile) -> u32 {
        self.kernel.tiles[tile.0 as usize]
    }

    fn is_unpacked(&self, tile: Tile) -> bool {
        self.kernel
            .steps
            .iter()
            .any(|step| matches!(*step, Step::Unpack(unpacked, _) if unpacked == tile))
    }
}
