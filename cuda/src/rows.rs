//! Assembles a per-row kernel: its main pass, and the passes around it.

use hashfield_core::kernel::print::Dialect;
use hashfield_core::kernel::{Formula, Kernel, Matrix, Step, Tile, Value, exact};

use crate::listing::Listing;
use crate::scalars::{Scalars, pointer};
use crate::template::{GENERATED, blank};
use crate::{Pass, Role, Source, Target, dense, grid, kernels, matrix, tables, wide};

/// What calls a kernel's steps.
#[derive(Clone, Copy, PartialEq)]
pub enum Frame {
    Rows,
    Render,
}

impl Frame {
    /// The words that it keeps at the start of the scratch memory: a cache line for a render's ray counter.
    pub fn scratch_words(self) -> u32 {
        match self {
            Self::Rows => 0,
            Self::Render => 32,
        }
    }
}

/// What each generated pass starts with.
pub const PASS: &str = "\nextern \"C\" __global__ void __launch_bounds__";

/// A kernel's steps on tiles, printed by one of the three engines.
#[derive(Default)]
pub struct Tiles {
    /// The engine's `.cu` file.
    pub library: String,
    /// The text of each step, empty for those that have no tile.
    pub steps: Vec<String>,
    pub before_loop: String,
    pub end_of_batch: String,
    pub after_loop: String,
    pub threads: u32,
    /// How many blocks should fit a multiprocessor, which bounds their registers.
    pub blocks: u32,
    pub shared_bytes: u32,
    /// The body of a pass that lays out weights beforehand, and how many matrices it has.
    pub weights_pass: Option<(String, u32)>,
    /// The body of a pass that sums the gradients of weights afterwards, and how many pieces it sums.
    pub outer_pass: Option<(String, u32)>,
    /// How many threads work on a batch of rows together.
    pub batch: u32,
    pub fixed_scratch: u32,
    pub row_scratch: u32,
    pub block_scratch: u32,
}

/// A module in the making.
pub struct Assembly<'k> {
    pub kernel: &'k Kernel,
    pub frame: Frame,
    pub target: Target,
    /// Types and constants that the passes share.
    pub declarations: String,
    source: Source,
}

pub fn assemble(kernel: &Kernel, frame: Frame, target: Target) -> Source {
    let tiles = if kernel.tiles.is_empty() {
        Tiles {
            steps: vec![String::new(); kernel.steps.len()],
            threads: 256,
            batch: 256,
            blocks: if kernel.has_primitives() { 2 } else { 4 },
            ..Tiles::default()
        }
    } else if kernel.half {
        matrix::print(kernel, frame, target).unwrap_or_else(|| wide::print(kernel, frame))
    } else {
        dense::print(kernel)
    };
    let mut assembly = Assembly::new(kernel, frame, target);
    assembly.source.scratch.fixed = frame.scratch_words() + tiles.fixed_scratch;
    assembly.source.scratch.per_row = tiles.row_scratch;
    assembly.source.scratch.per_block = tiles.block_scratch;
    if let Some((body, matrices)) = &tiles.weights_pass {
        assembly.pass("weights", Role::Weights(*matrices), (128, 1), 0, body);
    }
    assembly.main(&tiles);
    if let Some((body, pieces)) = &tiles.outer_pass {
        assembly.pass("outer", Role::Outer(*pieces), (256, 2), 32 << 10, body);
    }

    let has = |wanted: fn(&Step) -> bool, file| if kernel.steps.iter().any(wanted) { file } else { "" };
    let rendering = if frame == Frame::Render { [kernels::SCHEDULE, kernels::RENDER] } else { [""; 2] };
    let bins = assembly.source.passes.iter().any(|pass| matches!(pass.role, Role::SumBins));
    assembly.finish(&[
        has(|step| matches!(step, Step::Gather(_) | Step::Scatter(_)), kernels::GRID),
        has(|step| matches!(step, Step::Scatter(_)), kernels::SCATTER),
        if bins { kernels::BINS } else { "" },
        &tiles.library,
        &rendering.concat(),
    ])
}

/// exact.cu, after the constants of its format.
fn exact_sums() -> String {
    use exact::{FRACTION_BITS, HEADER_WORDS, TERM_BITS, WORDS};
    format!(
        "constexpr u32 EXACT_HEADER_WORDS = {HEADER_WORDS}, EXACT_WORDS = {WORDS};\n\
         constexpr u32 EXACT_FRACTION_BITS = {FRACTION_BITS}, EXACT_TERM_BITS = {TERM_BITS};\n{}",
        kernels::EXACT
    )
}

impl<'k> Assembly<'k> {
    fn new(kernel: &'k Kernel, frame: Frame, target: Target) -> Self {
        // A render starts by clearing its ray counter.
        let source = if frame == Frame::Render { Source::of(&[kernels::FILL], &["clear"]) } else { Source::default() };
        Self { kernel, frame, target, declarations: String::new(), source }
    }

    /// Its passes, after the `files` that they call.
    fn finish(self, files: &[&str]) -> Source {
        let Self { kernel, declarations, mut source, .. } = self;
        let exact = if kernel.exact { exact_sums() } else { String::new() };
        let columns = format!("constexpr u32 ROW_SCRATCH_COLUMNS = {};\n", source.scratch.per_row);
        source.text =
            [&exact, &columns, kernels::ROWS, &files.concat(), GENERATED, &declarations, &source.text].concat();
        source
    }

    fn main(&mut self, tiles: &Tiles) {
        let kernel = self.kernel;
        let (mut scalars, mut listing, mut scatters) = (Scalars::new(kernel), Listing::default(), Vec::new());
        // Lookups are named by their own order, which unlike a step's index does not depend on the constants.
        let mut lookups = 0;
        let mut deferred = tables::Deferred::plan(self);
        for (step, on_tiles) in kernel.steps.iter().zip(&tiles.steps) {
            lookups += usize::from(matches!(step, Step::Gather(_) | Step::Scatter(_)));
            let code = listing.begin(step);
            match step {
                Step::Let(_) | Step::Guard(_) | Step::Store(..) | Step::Reduce(..) => scalars.step(code, step),
                Step::Gather(lookup) => {
                    let loads = grid::gather(self, code, lookups, lookup);
                    listing.load_late(loads);
                }
                Step::Scatter(lookup) if tables::is_to_a_row(kernel, lookup) => {
                    if deferred.is_none() {
                        tables::scatter(code, lookup);
                    }
                }
                Step::Scatter(lookup) => {
                    let (scratch_column, stores) = grid::keep_terms(self, lookup);
                    listing.store_early(stores);
                    scatters.push((lookups, lookup, scratch_column));
                }
                _ => code.push_str(on_tiles),
            }
        }
        deferred.iter_mut().for_each(|deferred| listing.store_early(std::mem::take(&mut deferred.stores)));
        let mut batch = listing.finish();
        scalars.flush(&mut batch);
        batch.push_str(&tiles.end_of_batch);

        let rows = if self.frame == Frame::Render { 32 } else { tiles.batch };
        let mut body = format!("if (blockIdx.x * {rows} >= count) return;\n{}", tiles.before_loop);
        let mut after = tiles.after_loop.clone();
        scalars.reductions(&mut body, &mut after);
        match self.frame {
            Frame::Rows => {
                emit!(
                    body,
                    "for_each_batch<{rows}>(count, [&](u32 row, bool alive, u32 warp_row) INLINED {{\n{batch}}});"
                )
            }
            Frame::Render => {
                kernel
                    .results
                    .iter()
                    .enumerate()
                    .for_each(|(index, value)| emit!(batch, "results[{index}] = {value};"));
                emit!(body, "render<{}>(SAMPLING, count, scratch, cutoff, blends,", kernel.results.len());
                emit!(body, "[&](const float *arguments, bool alive, float *results) {{\n{batch}}});");
            }
        }
        self.pass("main", Role::Main { rows }, (tiles.threads, tiles.blocks), tiles.shared_bytes, &(body + &after));
        deferred.iter().for_each(|deferred| deferred.add_pass(self));
        scatters
            .into_iter()
            .for_each(|(index, lookup, scratch_columns)| grid::scatter(self, index, lookup, scratch_columns));
    }

    /// Sets `count` scratch columns of the scratch memory aside, and returns the first one's index.
    pub fn scratch_columns(&mut self, count: u32) -> u32 {
        self.source.scratch.per_row += count;
        self.source.scratch.per_row - count
    }

    /// Adds a launch whose blocks have `threads` threads, and of which `blocks` should fit a multiprocessor.
    pub fn pass(&mut self, name: &str, role: Role, (threads, blocks): (u32, u32), shared_bytes: u32, body: &str) {
        let kernel = self.kernel;
        let mut parameters = "u32 capacity, const u32 *live, u32 *__restrict__ scratch".to_owned();
        for slot in &kernel.slots {
            let (constness, name) = (if slot.written { "" } else { "const " }, &slot.name);
            parameters += &format!(", {constness}u32 *__restrict__ s_{name}, u32 s_{name}_rows");
        }
        parameters.extend((0..kernel.uniforms).map(|index| format!(", u32 uniform{index}")));
        parameters += match role {
            Role::Main { .. } if self.frame == Frame::Render => {
                ", SAMPLING_PARAMETERS, float cutoff, float *__restrict__ blends"
            }
            Role::Bin { .. } | Role::SumBins => ", u32 first_level",
            Role::ScatterDirect { .. } => ", u32 first_binned, u32 binned_levels",
            _ => "",
        };
        let (entry, text) = (format!("{}_{name}", kernel.label), &mut self.source.text);
        emit!(text, "{PASS}({threads}, {blocks}) {entry}({parameters}) {{");
        emit!(text, "const u32 count = live_rows(capacity, live);");
        emit!(text, "u32 *const spilled = scratch + {};", self.source.scratch.fixed);
        for (name, gradients, is_exact) in
            [("gradients", kernel.gradients, kernel.exact), ("settled", kernel.settled, false)]
        {
            let Some(gradients) = gradients else { continue };
            let [sums, factor, fault] =
                [gradients.sums, gradients.factor.slot, gradients.fault.slot].map(|slot| pointer(kernel, slot));
            let (factor_column, fault_column) = (gradients.factor.column, gradients.fault.column);
            emit!(
                text,
                "Gradients {name} = {{{sums}, from_bits({factor}[{factor_column}]), {fault} + {fault_column}, {is_exact}}};"
            );
        }
        emit!(text, "{body}}}");
        self.source.passes.push(Pass { entry, threads, shared_bytes, role });
    }
}

/// `values`, between braces.
pub fn list(values: &[Value]) -> String {
    format!("{{{}}}", values.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
}

/// Defines each value among `columns` as the `element` of its index.
pub fn define_columns(code: &mut String, columns: &[Option<Value>], element: impl Fn(usize) -> String) {
    for (column, value) in columns.iter().enumerate() {
        value.iter().for_each(|value| emit!(code, "const float {value} = {};", element(column)));
    }
}

/// `matrix` as a `Matrix` of rows.cu.
pub fn matrix_literal(matrix: Matrix) -> String {
    let Matrix { offset, rows, columns, bias, .. } = matrix;
    format!("Matrix{{{}, {rows}, {columns}, {}, {}}}", blank(offset), bias.is_some(), blank(bias.unwrap_or(0)))
}

/// A lambda that finishes an element of `output`, from its sum and the elements of the tiles that are returned with it.
pub fn finisher(formula: Option<&Formula>, output: Tile) -> (String, &[Tile]) {
    let Some(formula) = formula else { return ("[](float sum) { return sum; }".into(), &[]) };
    let has_sum = formula.inputs.first() == Some(&output);
    let arguments = (0..formula.inputs.len()).map(|index| format!("float a{index}"));
    let parameters: Vec<_> = (!has_sum).then(|| "float".to_owned()).into_iter().chain(arguments).collect();
    let lambda = format!("[]({}) {{ {} }}", parameters.join(", "), Dialect::Cuda.formula_body(formula));
    (lambda, &formula.inputs[has_sum.into()..])
}
