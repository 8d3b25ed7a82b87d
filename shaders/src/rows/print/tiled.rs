//! Prints the steps that work on tiles, where they are dealt out to threads in strips.

use hashfield_core::kernel::{Formula, Step, Tile, Value};

use super::{Printer, vector};
use crate::rows::layout::Home;
use crate::rows::shared_tiles::arguments;
use crate::rows::tiled::{Strips, ThreadTiles};
use crate::template::{Template, wgsl};

impl Printer<'_> {
    pub(super) fn tiled_items(&mut self, tiling: ThreadTiles) {
        self.file(tiling.exchange());
        for (home, tile) in self.layout.homes.iter().zip(0..) {
            let &Home::Strips { until, saved } = home else { unreachable!("every tile is in strips") };
            let Strips { lanes, height, panels, .. } = self.strips(Tile(tile));
            self.file(
                wgsl!("tiled/tile")
                    .text("ID", tile)
                    .number("VECTORS", self.layout.vectors(Tile(tile)))
                    .number("LANES", lanes)
                    .number("HEIGHT", height)
                    .number("PANELS", panels)
                    .flag("KEPT", until.is_some())
                    .flag("SAVED", saved.is_some())
                    .flag("HALF", tiling.packing == 2)
                    .number("PACKING", tiling.packing)
                    .number("ELEMENTS", height / tiling.packing)
                    .number("SCRATCH_COLUMN", saved.unwrap_or(0)),
            );
        }
    }

    pub(super) fn tiled_step(&mut self, id: usize, step: &Step) {
        match *step {
            Step::Pack(tile, ref columns) => self.pack_strips(tile, columns),
            Step::Unpack(tile, ref columns) => self.unpack_strips(id, tile, columns),
            Step::Dense { output, matrix, transposed, input, ref then } => {
                let (strips, load) = (self.strips(input), self.load_strip(id, input, "panel"));
                self.item(format_args!("fn load_input_{id}(panel: u32) {{ {load} }}"));
                // The sums are in the registers by the time that the formula reads its arguments.
                let file = self.strips_output(id, id + 1, output, arguments(step), then.as_ref());
                let file = self
                    .with_weights(file, matrix, transposed)
                    .flag("PRODUCT", true)
                    .number("PARTS", if self.layout.kernel.half { 2 } else { 4 })
                    .text("INPUT", input.0)
                    .number("DEPTH", self.layout.vectors(input))
                    .number("INPUT_LANES", strips.lanes)
                    .number("INPUT_PANELS", strips.panels)
                    .flag("INPUT_KEPT", self.is_kept(id, input));
                self.file(file);
                self.line(format_args!("dense_{id}();"));
            }
            Step::Map(output, ref formula) => {
                let file = self.strips_output(id, id, output, arguments(step), Some(formula));
                self.file(file.flag("PRODUCT", false).flag("BIASED", false));
                self.line(format_args!("dense_{id}();"));
            }
            _ => {}
        }
    }

    fn strips(&self, tile: Tile) -> Strips {
        self.layout.thread_tiles.expect("only thread tiles have strips").strips(self.layout.vectors(tile))
    }

    /// Whether step `id` finds a tile in registers.
    fn is_kept(&self, id: usize, tile: Tile) -> bool {
        matches!(self.layout.homes[tile.0 as usize], Home::Strips { until: Some(until), .. } if id <= until)
    }

    /// The statement with which step `id` fetches a strip.
    fn load_strip(&self, id: usize, tile: Tile, panel: &str) -> String {
        match self.is_kept(id, tile) {
            true => format!("strip_{0} = kept_{0}[{panel}];", tile.0),
            false => format!("restore_strip_{}({panel});", tile.0),
        }
    }

    /// The `tiled/dense.wgsl` that makes `output`. It finds its `arguments` where step `reader` would.
    fn strips_output(
        &mut self,
        id: usize,
        reader: usize,
        output: Tile,
        arguments: &[Tile],
        formula: Option<&Formula>,
    ) -> Template {
        let loads: Vec<_> = arguments.iter().map(|&tile| self.load_strip(reader, tile, "panel")).collect();
        self.item(format_args!("fn load_arguments_{id}(panel: u32) {{ {} }}", loads.join(" ")));
        let vectors = arguments.iter().map(|tile| format!("strip_{}[row]", tile.0));
        self.define_finish(id, output, vectors.collect(), formula);
        let Strips { lanes, height, panels, span } = self.strips(output);
        wgsl!("tiled/dense")
            .text("ID", id)
            .text("OUTPUT", output.0)
            .number("LANES", lanes)
            .number("HEIGHT", height)
            .number("SPAN", span)
            .number("SWEEPS", panels.div_ceil(span))
    }

    fn pack_strips(&mut self, tile: Tile, columns: &[Value]) {
        for (panel, columns) in columns.chunks(4 * self.strips(tile).lanes as usize).enumerate() {
            self.line("workgroupBarrier();");
            self.line("if owns_row {");
            for (index, columns) in columns.chunks(4).enumerate() {
                let value = vector(columns.iter().copied().map(Some));
                self.line(format_args!(
                    "    exchange[{index}u * PITCH + own_row] = select(vec4f(), {value}, is_live);"
                ));
            }
            self.line("}");
            self.line(format_args!("take_strip_{0}(); store_strip_{0}({panel}u);", tile.0));
        }
    }

    fn unpack_strips(&mut self, id: usize, tile: Tile, columns: &[Option<Value>]) {
        let panels = columns.chunks(4 * self.strips(tile).lanes as usize).enumerate();
        for (panel, columns) in panels.filter(|(_, columns)| columns.iter().any(Option::is_some)) {
            let load = self.load_strip(id, tile, &format!("{panel}u"));
            self.line(format_args!("{load} share_strip_{}();", tile.0));
            for (index, values) in columns.chunks(4).enumerate() {
                self.unpack_vector(&format!("exchange[{index}u * PITCH + own_row]"), values);
            }
        }
    }
}
