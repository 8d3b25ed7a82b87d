//! Prints the steps that work on tiles, and the barriers between them.

use std::fmt::Write;
use std::ops::Range;

use hashfield_core::kernel::print::Dialect::Wgsl;
use hashfield_core::kernel::{Formula, Matrix, Step, Tile, Value};

use super::{Printer, vector};
use crate::rows::layout::Home;
use crate::rows::shared_tiles::arguments;
use crate::template::{Template, wgsl};

/// The columns of the shared tiles that have been used since the last barrier.
#[derive(Default)]
pub(super) struct Hazards {
    read: Vec<Range<u32>>,
    written: Vec<Range<u32>>,
}

fn overlap(ranges: &[Range<u32>], other: &Range<u32>) -> bool {
    ranges.iter().any(|range| range.start < other.end && other.start < range.end)
}

impl Printer<'_> {
    pub(super) fn tile_items(&mut self) {
        let layout = self.layout;
        let Some(workgroup) = layout.workgroup else {
            self.file(wgsl!("thread/tiles").number("THREADS", layout.rows()));
            for (home, tile) in layout.homes.iter().zip(0..) {
                if *home == Home::Private {
                    let vectors = layout.vectors(Tile(tile));
                    self.item(format_args!("var<private> tile_{tile}: array<vec4f, {vectors}>;"));
                }
            }
            return;
        };
        self.file(workgroup.types());
        self.file(workgroup.vectors("tiles", "f16", true));
        self.file(workgroup.vectors("staging", "f32", true));
        if layout.weights.words > 0 {
            self.file(workgroup.vectors("weights", "f16", false));
        }
        self.file(
            wgsl!("matrix/tiles")
                .number("THREADS", workgroup.threads())
                .number("ROWS", workgroup.rows)
                .number("STRIP", workgroup.strip)
                .number("SHARES", workgroup.shares)
                .number("PITCH", workgroup.pitch)
                .number("STAGING_PITCH", workgroup.staging_pitch)
                .flag("SHARED", workgroup.is_shared())
                .flag("FIXED_LANES", workgroup.fixed_lanes),
        );
    }

    pub(super) fn tile_step(&mut self, id: usize, step: &Step) {
        match *step {
            Step::Pack(tile, ref columns) => self.pack(id, tile, columns),
            Step::Unpack(tile, ref columns) => self.unpack(id, tile, columns),
            Step::Dense { output, matrix, transposed, input, ref then } => {
                self.define_output(id, output, arguments(step), then.as_ref());
                let product = self.product(id, matrix, transposed, input, output);
                self.dense(id, product, Some(input), arguments(step), output);
            }
            Step::Map(output, ref formula) => {
                self.define_output(id, output, arguments(step), Some(formula));
                let map = self.output(id, output).flag("PRODUCT", false).flag("BIASED", false);
                self.dense(id, map, None, arguments(step), output);
            }
            Step::Outer { .. } if self.layout.holds_outers() => self.outer(id),
            _ => {}
        }
        step.tile_defined().into_iter().for_each(|tile| self.save(id, tile));
    }

    /// The next batch overwrites what this one used last.
    pub(super) fn end_batch(&mut self) {
        if self.layout.uses_matrices() {
            self.line("sync();");
        }
    }

    /// The columns of the shared tiles in which step `id` finds a tile.
    fn columns(&self, id: usize, tile: Tile) -> Option<Range<u32>> {
        match self.layout.homes[tile.0 as usize] {
            Home::SharedTile { start, until, .. } if id <= until => Some(start..start + self.layout.vectors(tile)),
            _ => None,
        }
    }

    /// Waits for the tiles that step `id` is about to read.
    fn will_read(&mut self, id: usize, tiles: &[Tile]) {
        let ranges: Vec<_> = tiles.iter().filter_map(|&tile| self.columns(id, tile)).collect();
        if ranges.iter().any(|range| overlap(&self.hazards.written, range)) {
            self.line("sync();");
            self.hazards = Hazards::default();
        }
        self.hazards.read.extend(ranges);
    }

    /// Returns whether step `id` needs a barrier before it writes `tile`.
    fn will_write(&mut self, id: usize, tile: Tile) -> bool {
        let Some(range) = self.columns(id, tile) else { return false };
        let waits = overlap(&self.hazards.read, &range) || overlap(&self.hazards.written, &range);
        if waits {
            self.hazards = Hazards::default();
        }
        self.hazards.written.push(range);
        waits
    }

    fn load_vector(&self, tile: Tile, row: &str, vector: &str) -> String {
        match self.layout.homes[tile.0 as usize] {
            Home::Private => format!("tile_{}[{vector}]", tile.0),
            Home::Scratch(start) => format!("scratch_load({start}u + {vector})"),
            Home::SharedTile { start, .. } => format!("shared_load({row}, {start}u + {vector})"),
            Home::Strips { .. } => unreachable!("strips move whole"),
        }
    }

    fn store_vector(&self, tile: Tile, row: &str, vector: &str, value: &str) -> String {
        match self.layout.homes[tile.0 as usize] {
            Home::Private => format!("tile_{}[{vector}] = {value};", tile.0),
            Home::Scratch(start) => format!("scratch_store({start}u + {vector}, {value});"),
            Home::SharedTile { start, .. } => format!("shared_store({row}, {start}u + {vector}, {value});"),
            Home::Strips { .. } => unreachable!("strips move whole"),
        }
    }

    /// Defines a function that saves a tile, or that restores it into the columns of another.
    fn define_copy(&mut self, name: &str, tile: Tile, restored_into: Option<Tile>) {
        let homes = [tile, restored_into.unwrap_or(tile)].map(|tile| self.layout.homes[tile.0 as usize]);
        let [Home::SharedTile { saved: Some(saved), .. }, Home::SharedTile { start, .. }] = homes else {
            unreachable!("only shared_tiles are saved")
        };
        self.file(
            wgsl!("matrix/saved")
                .text("NAME", name)
                .flag("RESTORE", restored_into.is_some())
                .number("VECTORS", self.layout.vectors(tile))
                .number(
                    "TURNS",
                    self.layout.vectors(tile).div_ceil(self.layout.workgroup.map_or(1, |workgroup| workgroup.shares)),
                )
                .number("SHARED_TILE", start)
                .number("SAVED", saved)
                .number("SAVED_VECTORS", self.layout.saved_vectors),
        );
    }

    /// Saves the tile that step `id` has written, if an outer product will look for it there.
    fn save(&mut self, id: usize, tile: Tile) {
        if let Home::SharedTile { saved: Some(_), .. } = self.layout.homes[tile.0 as usize] {
            self.define_copy(&format!("save_{id}"), tile, None);
            self.will_read(id, &[tile]);
            self.line(format_args!("save_{id}();"));
        }
    }

    /// Whether step `id` has to restore a tile before it reads it.
    fn is_evicted(&self, id: usize, tile: Tile) -> bool {
        self.layout.uses_matrices() && self.columns(id, tile).is_none()
    }

    fn pack(&mut self, id: usize, tile: Tile, columns: &[Value]) {
        if self.will_write(id, tile) {
            self.line("sync();");
        }
        self.line("if owns_row {");
        for index in 0..self.layout.vectors(tile) as usize {
            let value = vector(columns.iter().skip(4 * index).take(4).copied().map(Some));
            let value = format!("select(vec4f(), {value}, is_live)");
            self.line(format!("    {}", self.store_vector(tile, "own_row", &format!("{index}u"), &value)));
        }
        self.line("}");
    }

    fn unpack(&mut self, id: usize, tile: Tile, columns: &[Option<Value>]) {
        self.will_read(id, &[tile]);
        for (index, values) in columns.chunks(4).enumerate() {
            self.unpack_vector(&self.load_vector(tile, "own_row", &format!("{index}u")), values);
        }
    }

    /// Defines `values` as the elements of the vec4 that `load` gives.
    pub(super) fn unpack_vector(&mut self, load: &str, values: &[Option<Value>]) {
        let Some(first) = values.iter().flatten().next() else { return };
        self.line(format_args!("let vector_{first} = {load};"));
        for (value, component) in values.iter().zip("xyzw".chars()) {
            if let Some(value) = value {
                self.line(format_args!("let {value} = vector_{first}.{component};"));
            }
        }
    }

    /// Defines `finish_id` and `store_id`.
    fn define_output(&mut self, id: usize, output: Tile, arguments: &[Tile], formula: Option<&Formula>) {
        let place = |&tile: &Tile| if self.is_evicted(id, tile) { output } else { tile };
        let loads = arguments.iter().map(|tile| self.load_vector(place(tile), "row", "vector"));
        self.define_finish(id, output, loads.collect(), formula);
        let store = self.store_vector(output, "row", "vector", "value");
        self.item(format_args!("fn store_{id}(row: u32, vector: u32, value: vec4f) {{ {store} }}"));
    }

    /// Defines `finish_id`, which applies `formula` to a vec4 of the product, if any, and to the vec4s `arguments`.
    pub(super) fn define_finish(&mut self, id: usize, output: Tile, arguments: Vec<String>, formula: Option<&Formula>) {
        let mut body = String::new();
        let mut value = "product".to_owned();
        if let Some(formula) = formula {
            let inputs = 0..formula.inputs.len();
            let list = |name: &dyn Fn(usize) -> String| inputs.clone().map(name).collect::<Vec<_>>().join(", ");
            let (parameters, statements) = (list(&|i| format!("a{i}: f32")), Wgsl.formula_body(formula));
            self.item(format_args!("fn formula_{id}({parameters}) -> f32 {{ {statements} }}"));

            let product = (inputs.len() > arguments.len()).then_some(value);
            for (index, vector) in product.into_iter().chain(arguments).enumerate() {
                _ = writeln!(body, "    let a{index} = {vector};");
            }
            let call = |component| format!("formula_{id}({})", list(&|i| format!("a{i}.{component}")));
            value = format!("vec4f({})", ["x", "y", "z", "w"].map(call).join(", "));
        }
        let width = self.layout.widths[output.0 as usize];
        if width < 4 * self.layout.vectors(output) {
            // Whatever the formula makes of the padding, the next product must find zeros there.
            value = format!("select(vec4f(), {value}, 4u * vector + vec4u(0u, 1u, 2u, 3u) < vec4u({width}u))");
        }
        self.item(format_args!(
            "fn finish_{id}(row: u32, vector: u32, product: vec4f) -> vec4f {{\n{body}    return {value};\n}}"
        ));
    }

    /// The `dense.wgsl` that makes `output`.
    fn output(&self, id: usize, output: Tile) -> Template {
        let template = match self.layout.workgroup {
            Some(workgroup) => wgsl!("matrix/dense").number("STRIP_TILES", workgroup.strip / workgroup.tile),
            None => wgsl!("thread/dense"),
        };
        template.text("ID", id).number("VECTORS", self.layout.vectors(output))
    }

    /// Tells a `dense.wgsl` where its weights are.
    pub(super) fn with_weights(&self, template: Template, matrix: Matrix, transposed: bool) -> Template {
        let layout = self.layout;
        let packed = layout.weights.of(matrix, transposed);
        let element_words = if layout.uses_matrices() { 2 } else { 4 };
        template
            .text("ARRAY", if layout.weights_in_scratch { "scratch" } else { "weights" })
            .flag("HALF", packed.half)
            .number("WEIGHTS", packed.weights / element_words)
            .number("BIAS", packed.bias.unwrap_or(0) / element_words)
            .flag("BIASED", packed.bias.is_some())
    }

    fn product(&mut self, id: usize, matrix: Matrix, transposed: bool, input: Tile, output: Tile) -> Template {
        let layout = self.layout;
        let template = self.with_weights(self.output(id, output), matrix, transposed).flag("PRODUCT", true);
        if let Some((workgroup, columns)) = layout.workgroup.zip(self.columns(id, input)) {
            return template.number("INPUT", columns.start).number("DEPTH", 4 * layout.vectors(input) / workgroup.tile);
        }
        let load = self.load_vector(input, "own_row", "vector");
        self.item(format_args!("fn operand_{id}(vector: u32) -> vec4f {{ return {load}; }}"));
        template.number("DEPTH", layout.vectors(input)).number("SPAN", layout.weights.of(matrix, transposed).span)
    }

    /// Calls a `dense.wgsl`, which reads its input, may wait, and then reads its arguments as it writes its output.
    fn dense(&mut self, id: usize, template: Template, input: Option<Tile>, arguments: &[Tile], output: Tile) {
        let operands: Vec<_> = input.into_iter().chain(arguments.iter().copied()).collect();
        self.will_read(id, &operands);
        let late: Vec<_> = arguments.iter().filter_map(|&tile| self.columns(id, tile)).collect();
        self.hazards.read.truncate(self.hazards.read.len() - late.len());
        let overwrites = self.will_write(id, output);
        self.hazards.read.extend(late);
        let evicted = arguments.iter().find(|&&tile| self.is_evicted(id, tile));
        if let Some(&tile) = evicted {
            self.define_copy(&format!("restore_{id}"), tile, Some(output));
        }
        self.file(template.flag("OVERWRITES", overwrites).flag("RESTORES", evicted.is_some()));
        self.line(format_args!("dense_{id}();"));
    }

    fn outer(&mut self, id: usize) {
        let (layout, outers) = (self.layout, &self.layout.outers);
        let workgroup = layout.workgroup.expect("only cooperative matrices hold outer products");
        let outer = outers.all.iter().find(|outer| outer.step == id).expect("it has a place");
        let [left, right] =
            [outer.left, outer.right].map(|tile| self.columns(id, tile).expect("it is in a shared_tile"));
        let [height, width] = workgroup.block(&outer.matrix);
        let across = 4 * right.len() as u32 / workgroup.tile / width;
        self.file(
            wgsl!("matrix/outer")
                .text("ID", id)
                .number("LEFT", left.start)
                .number("RIGHT", right.start)
                .number("HEIGHT", height)
                .number("WIDTH", width)
                .number("ACROSS", across)
                .number("BLOCKS", 4 * left.len() as u32 / workgroup.tile / height * across)
                .number("FIRST", outer.first)
                .number("SUMS_PITCH", outer.pitch)
                .number("SLICE_VECTORS", outers.slice_vectors as u32),
        );
        self.will_read(id, &[outer.left, outer.right]);
        self.line(format_args!("outer_{id}();"));
        _ = writeln!(self.after, "    flush_{id}(group);");
    }
}
