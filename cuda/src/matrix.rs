//! Prints steps on tiles as calls into matrix.cu, and decides what lives in shared memory.
//!
//! At best everything does: the weights, and the tiles that the forward pass leaves for the backward pass, while the
//! gradients of the weights are summed in registers. A few of those tiles can wait in registers instead. If that is not
//! enough, all are spilled to global memory, and a launch of its own (outer.cu) sums the gradients. Weights that still
//! do not fit are streamed through the cache.

use std::ops::Range;

use hashfield_core::kernel::{Formula, Kernel, Matrix, Rectifier, Step, Tile};

use crate::arena::Arena;
use crate::outer::{self, Spilled};
use crate::rows::{Frame, Tiles, define_columns, finisher, list, matrix_literal};
use crate::weights::Weights;
use crate::{Target, kernels};

/// A tile takes half its width in registers.
const MAX_WIDTH: u32 = 256;
/// The inputs and outputs, together, from which on a layer trains faster through wide.cu.
const WIDE_LAYER: u32 = 384;
pub const FRAGMENT_WORDS: u32 = 128;
pub const UNIT_WORDS: u32 = 256;
/// The most registers that a thread spends on keeping gradients of weights from one batch to the next.
const SUM_REGISTERS: u32 = 96;
/// The most columns that wait in registers for the backward pass at one time.
const WAITING_COLUMNS: u32 = 320;
/// The warps that share one of Hopper's products, the most units of a gradient that one makes, and the widest tile that leaves them
/// registers.
const WARPGROUP: u32 = 4;
const WARPGROUP_UNITS: u32 = 4;
const MAX_WARPGROUP_WIDTH: u32 = 128;
/// A wider layer is a loop.
const UNROLLED_UNITS: u32 = 4;
/// Shared memory that the driver and the reductions take from each block.
const RESERVED_BYTES: u32 = 2048;

pub fn units(width: u32) -> u32 {
    width.div_ceil(16)
}

pub fn is_unpacked(kernel: &Kernel, tile: Tile) -> bool {
    kernel.steps.iter().any(|step| matches!(*step, Step::Unpack(unpacked, _) if unpacked == tile))
}

/// As [`finisher`], but a product's ReLU works on halves, unless its result is wanted unrounded.
pub fn half_finisher<'f>(
    kernel: &Kernel,
    formula: Option<&'f Formula>,
    output: Tile,
    is_product: bool,
) -> (String, &'f [Tile]) {
    let (then, others) = finisher(formula, output);
    match formula.and_then(Formula::rectifier).filter(|_| is_product && !is_unpacked(kernel, output)) {
        Some(Rectifier::Forward) => ("Relu{}".into(), others),
        Some(Rectifier::Backward) => ("ReluBackward{}".into(), others),
        None => (then, others),
    }
}

/// `None` if the tiles are too wide for the registers, or for shared memory.
pub fn print(kernel: &Kernel, frame: Frame, target: Target) -> Option<Tiles> {
    let is_wide =
        |step: &Step| matches!(step, Step::Dense { matrix, .. } if matrix.rows + matrix.columns >= WIDE_LAYER);
    if kernel.tiles.iter().any(|&width| width > MAX_WIDTH) || kernel.steps.iter().any(is_wide) {
        return None;
    }
    let saved = outer::operands(kernel);
    // The warps of a render go their own ways.
    let has_warpgroups = target.has_warpgroups()
        && frame == Frame::Rows
        && kernel.tiles.iter().all(|&width| width <= MAX_WARPGROUP_WIDTH);
    let attempt = |warps: u32, blocks, resident, parked: &[Tile], spilled: &[Tile]| {
        let warpgroups = has_warpgroups && resident && warps.is_multiple_of(WARPGROUP);
        let printer = Printer::new(kernel, frame, warps, resident, warpgroups, parked, spilled);
        let sums: u32 = printer.divisions.iter().map(|division| division.registers()).sum();
        let tiles = Tiles { blocks, ..printer.print() };
        let fits = blocks * (tiles.shared_bytes + RESERVED_BYTES) <= target.shared_bytes;
        (fits && sums <= SUM_REGISTERS).then_some(tiles)
    };
    let partly_parked = |warps| {
        let mut counts =
            (0..=saved.len()).rev().take_while(|&parked| most_alive(kernel, &saved[parked..]) <= WAITING_COLUMNS);
        counts.find_map(|parked| attempt(warps, 1, true, &saved[..parked], &[]))
    };
    // Two small blocks beat one large one, because one computes while the other waits at a barrier.
    let fused = || attempt(4, 2, true, &saved, &[]).or_else(|| partly_parked(8)).or_else(|| partly_parked(4));
    // Without barriers, one large block shares one copy of the weights. Narrow layers leave registers for more warps.
    let narrow = kernel.tiles.iter().all(|&width| units(width) <= UNROLLED_UNITS);
    let most_warps = if narrow { 16 } else { 8 };
    // With mma.sync, wide layers run faster from the cache if no spilled tiles pass through it: 121 against 162 µs for
    // five layers of 128 on an H100.
    let may_reside = narrow || !saved.is_empty() || has_warpgroups;
    let apart = || {
        let mut shapes = [
            (most_warps, true),
            (8, true),
            (6, true),
            (4, true),
            (most_warps, false),
            (8, false),
            (4, false),
            (2, false),
        ]
        .into_iter();
        shapes.find_map(|(warps, resident)| attempt(warps, 1, resident && may_reside, &[], &saved))
    };
    (!saved.is_empty()).then(fused).flatten().or_else(apart)
}

/// The most columns of `tiles` that are alive after any one step.
fn most_alive(kernel: &Kernel, tiles: &[Tile]) -> u32 {
    let (last_reads, mut alive) = (kernel.last_reads(), Vec::new());
    let columns = kernel.steps.iter().enumerate().map(|(index, step)| {
        alive.extend(step.tile_defined().filter(|tile| tiles.contains(tile)).map(|tile| tile.0 as usize));
        alive.retain(|&tile| last_reads[tile] > index);
        alive.iter().map(|&tile| kernel.tiles[tile]).sum()
    });
    columns.max().unwrap_or(0)
}

/// How a block's warps divide a matrix's gradient: matrix.cu's `Outer`.
#[derive(Clone, Copy)]
struct Division {
    matrix: Matrix,
    down: u32,
    across: u32,
    /// Whether the kernel has Hopper's products.
    warpgroups: bool,
}

impl Division {
    /// The division with the fewest products for a warp, and then the fewest registers and loads.
    fn best(matrix: Matrix, warps: u32, warpgroups: bool) -> Self {
        let powers = || (0..=warps.ilog2()).map(|power| 1 << power);
        let all = powers().flat_map(|down| powers().map(move |across| Self { matrix, down, across, warpgroups }));
        let cost = |division: &Self| {
            let (high, wide) = division.fragments();
            (!division.by_warpgroups(), high * wide * division.down * division.across, high * wide, high + wide)
        };
        all.filter(|division| division.down * division.across <= warps)
            .min_by_key(cost)
            .expect("one warp is a division")
    }

    fn fragments(self) -> (u32, u32) {
        (units(self.matrix.rows).div_ceil(self.down), units(self.matrix.columns).div_ceil(self.across))
    }

    /// Whether it is warpgroup.cu's `WarpgroupOuter`.
    fn by_warpgroups(self) -> bool {
        let (Self { matrix, down, across, .. }, (_, wide)) = (self, self.fragments());
        let is_whole = down == units(matrix.rows) && wide * across == units(matrix.columns);
        self.warpgroups
            && is_whole
            && down.is_multiple_of(WARPGROUP)
            && wide <= WARPGROUP_UNITS
            && matrix.bias.is_none()
    }

    fn registers(self) -> u32 {
        let (high, wide) = self.fragments();
        8 * high * (wide + u32::from(self.matrix.bias.is_some()))
    }

    fn type_name(self, warps: u32) -> String {
        let Self { matrix: Matrix { rows, columns, bias, .. }, down, across, .. } = self;
        match self.by_warpgroups() {
            true => format!("WarpgroupOuter<{rows}, {columns}, {warps}, {across}>"),
            false => format!("Outer<{rows}, {columns}, {}, {warps}, {down}, {across}>", bias.is_some()),
        }
    }
}

struct Printer<'k> {
    kernel: &'k Kernel,
    warps: u32,
    /// Whether products are warpgroup.cu's.
    warpgroups: bool,
    /// The tiles that stay in the arena from their definition to their last use.
    parked: &'k [Tile],
    spilled: Spilled<'k>,
    /// One for each matrix whose gradient is summed in this launch.
    divisions: Vec<Division>,
    weights: Weights<'k>,

    arena: Arena,
    places: Vec<Option<Range<u32>>>,
    /// Whether each tile's variable may be read. A parked or spilled tile's is read once, so that its registers are
    /// free again.
    in_registers: Vec<bool>,
    /// What other warps may still be reading of this warp's arena.
    lent: Vec<Range<u32>>,
    /// Whether this warp has written to its arena since the last barrier.
    wrote: bool,
    names: u32,
    code: String,
    tiles: Tiles,
}

impl<'k> Printer<'k> {
    fn new(
        kernel: &'k Kernel,
        frame: Frame,
        warps: u32,
        resident: bool,
        warpgroups: bool,
        parked: &'k [Tile],
        spilled: &'k [Tile],
    ) -> Self {
        let mut divisions = Vec::<Division>::new();
        for step in &kernel.steps {
            if let &Step::Outer { matrix, .. } = step
                && spilled.is_empty()
                && !divisions.iter().any(|division| division.matrix == matrix)
            {
                divisions.push(Division::best(matrix, warps, warpgroups));
            }
        }
        Self {
            kernel,
            warps,
            warpgroups,
            parked,
            spilled: Spilled { kernel, tiles: spilled },
            divisions,
            weights: Weights::new(kernel, frame, resident),
            arena: Arena::default(),
            places: vec![None; kernel.tiles.len()],
            in_registers: vec![false; kernel.tiles.len()],
            lent: Vec::new(),
            wrote: false,
            names: 0,
            code: String::new(),
            tiles: Tiles {
                library: [kernels::MATRIX, if warpgroups { kernels::WARPGROUP } else { "" }].concat(),
                threads: 32 * warps,
                ..Tiles::default()
            },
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

        self.spilled.add_to(&mut self.tiles);
        let barrier = self.barrier_call();
        let Self { mut tiles, warps, .. } = self;
        tiles.batch = 32
            * if !self.divisions.is_empty() {
                warps
            } else if self.warpgroups {
                WARPGROUP
            } else {
                1
            };
        let (arena, resident_words) = (self.arena.peak() * UNIT_WORDS, self.weights.resident_words());
        tiles.shared_bytes = 4 * (resident_words + warps * arena);
        emit!(tiles.before_loop, "constexpr u32 ARENA = {arena};");
        emit!(
            tiles.before_loop,
            "u32 *const arenas = dynamic_shared + {resident_words}, *const arena = arenas + warp() * ARENA;"
        );
        emit!(tiles.before_loop, "{barrier}");
        if !self.lent.is_empty() {
            emit!(tiles.end_of_batch, "__syncthreads();");
        }
        for (number, division) in self.divisions.iter().enumerate() {
            emit!(tiles.before_loop, "{} sums{number};", division.type_name(warps));
            emit!(tiles.after_loop, "sums{number}.flush(gradients, {});", matrix_literal(division.matrix));
        }
        tiles
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Pack(tile, ref columns) => self.pack(tile, &list(columns)),
            Step::Unpack(Tile(tile), ref columns) => {
                define_columns(&mut self.code, columns, |at| format!("row{tile}[{at}]"))
            }
            Step::Dense { output, matrix, transposed, input, ref then } => {
                let layer = self.weights.layer(&mut self.tiles, matrix, transposed);
                let operands = format!("{layer}, {}, ", self.read(input));
                self.make(output, if self.warpgroups { "warpgroup_dense" } else { "dense" }, &operands, then.as_ref());
            }
            Step::Map(output, ref formula) => self.make(output, "map", "", Some(formula)),
            Step::Outer { matrix, left, right } if self.spilled.tiles.is_empty() => self.outer(matrix, [left, right]),
            _ => {}
        }
    }

    fn pack(&mut self, tile: Tile, row: &str) {
        let (is_parked, all) = (self.parked.contains(&tile), units(self.width(tile)));
        let (alive, units) =
            (if self.kernel.gradients.is_some() { "alive" } else { "true" }, if is_parked { all } else { all.min(2) });
        let place = self.claim(units);
        let arguments = format!("<{units}>(arena + {} * UNIT_WORDS, {row}, {alive})", place.start);
        if is_unpacked(self.kernel, tile) {
            emit!(self.code, "const float row{}[] = {row};", tile.0);
        }
        if is_parked {
            emit!(self.code, "pack{arguments};");
            self.places[tile.0 as usize] = Some(place);
        } else {
            emit!(self.code, "const auto t{} = pack_through{arguments};", tile.0);
            self.arena.release(&place);
            self.defined(tile);
        }
    }

    fn make(&mut self, output: Tile, function: &str, operands: &str, formula: Option<&Formula>) {
        let (Tile(tile), width) = (output, self.width(output));
        let (then, others) = half_finisher(self.kernel, formula, output, function != "map");
        let others: String = others.iter().map(|&other| format!(", {}", self.read(other))).collect();
        let steps = match function {
            // An instruction takes these. Tiles that wait in registers leave too few for the wider ones.
            "warpgroup_dense" if self.has_waiting_tiles() => &[2, 1][..],
            "warpgroup_dense" => &[8, 4, 3, 2, 1],
            // Unpacking indexes registers by the unit.
            _ if units(width) <= UNROLLED_UNITS || is_unpacked(self.kernel, output) => &[units(width)],
            _ => &[2, 1],
        };
        let step = steps.iter().find(|&&step| units(width).is_multiple_of(step)).expect("the last one divides it");
        let mut also = String::new();
        if is_unpacked(self.kernel, output) {
            let stage = self.claim(2);
            self.arena.release(&stage);
            emit!(self.code, "float row{tile}[{width}];");
            also = format!("unpack(arena + {} * UNIT_WORDS, u, sums, row{tile});", stage.start);
        }
        let also = format!("[&](int u, const Sums (&sums)[2]) {{ {also} }}");
        emit!(self.code, "const auto t{tile} = {function}<{width}, {step}>({operands}{then}, {also}{others});");
        self.defined(output);
    }

    /// Follows the definition of `tile`'s variable.
    fn defined(&mut self, tile: Tile) {
        self.in_registers[tile.0 as usize] = true;
        if self.parked.contains(&tile) {
            self.park(tile);
        } else if self.spilled.contains(tile) {
            emit!(self.code, "spill({}, t{});", self.spilled.address(tile), tile.0);
        }
    }

    fn has_waiting_tiles(&self) -> bool {
        let waits = |tile: &Tile| !self.parked.contains(tile) && !self.spilled.contains(*tile);
        self.kernel.steps.iter().any(|step| matches!(step, Step::Outer { right, .. } if waits(right)))
    }

    fn outer(&mut self, matrix: Matrix, operands: [Tile; 2]) {
        let places = operands.map(|tile| self.places[tile.0 as usize].clone().unwrap_or_else(|| self.park(tile)));
        if self.wrote {
            self.barrier();
        }
        let [left, right] = places.each_ref().map(|place| format!("arenas + {} * UNIT_WORDS", place.start));
        let number = self.divisions.iter().position(|division| division.matrix == matrix).expect("every Outer has one");
        emit!(self.code, "sums{number}.add({left}, {right}, ARENA);");
        self.lent.extend(places);
        operands.into_iter().filter(|tile| !self.parked.contains(tile)).for_each(|tile| self.release(tile));
    }

    /// The name of a variable that holds `tile` now.
    fn read(&mut self, tile: Tile) -> String {
        let index = tile.0 as usize;
        if self.in_registers[index] {
            self.in_registers[index] = !self.parked.contains(&tile) && !self.spilled.contains(tile);
            return format!("t{index}");
        }
        let width = self.width(tile);
        let fetch = match &self.places[index] {
            Some(place) => format!("fetch<{width}>(arena + {} * UNIT_WORDS)", place.start),
            None => format!("unspill<{width}>({})", self.spilled.address(tile)),
        };
        self.names += 1;
        emit!(self.code, "const auto fetched{} = {fetch};", self.names);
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
        emit!(self.code, "{}", self.barrier_call());
        self.lent.clear();
        self.wrote = false;
    }

    fn barrier_call(&self) -> &'static str {
        if self.warpgroups { "publish();" } else { "__syncthreads();" }
    }

    fn width(&self, tile: Tile) -> u32 {
        self.kernel.tiles[tile.0 as usize]
    }
}
