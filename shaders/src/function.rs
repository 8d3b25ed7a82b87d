//! A field as a function for an application's own shaders: one thread does it all, so that any stage can call it.

mod link;

use std::fmt::Write;

use hashfield_core::field::{Function, PackedFunction};
use hashfield_core::kernel::print::Dialect::Wgsl;
use hashfield_core::kernel::{Expr, Formula, Index, Kernel, Let, Lookup, Matrix, Step, Tile, Type, Value};
use hashfield_core::{Error, Result};

use crate::rows::grid;
use crate::template::{Template, wgsl};
use crate::{Capabilities, Source};

/// What the function is called until it is linked.
const ENTRY: &str = "field";

/// The WGSL of `function`, with its parameters at `group` and `binding`. All other names begin with its own and `_`.
///
/// # Errors
/// If WGSL reserves its name.
pub fn function(function: &Function, group: u32, binding: u32) -> Result<String> {
    let Function { name, inputs, kernel, .. } = function;
    let parameters = wgsl!("function/parameters").number("GROUP", group).number("BINDING", binding);
    print(name, *inputs, Printer::new(kernel, None), parameters)
}

/// As [`function`], for one that reads packed parameters, which are at group 0 and binding 0.
///
/// # Errors
/// If WGSL reserves its name.
pub fn packed_function(function: &PackedFunction) -> Result<String> {
    let parameters = wgsl!("function/packed").number("WORDS", function.words.len() as u32);
    print(&function.name, function.inputs, Printer::new(&function.kernel, Some(function)), parameters)
}

fn print(name: &str, inputs: u32, mut printer: Printer, parameters: Template) -> Result<String> {
    let kernel = printer.kernel;
    for file in [wgsl!("prelude").flag("UNROLL", true), parameters, wgsl!("grid")] {
        file.expand(true, &mut printer.library);
    }
    kernel.steps.iter().enumerate().for_each(|(id, step)| printer.step(id, step));

    let (Printer { library: mut module, body, .. }, outputs) = (printer, kernel.results.len());
    _ = writeln!(module, "fn {ENTRY}(inputs: array<f32, {inputs}>) -> array<f32, {outputs}> {{");
    // Using the buffer keeps it in a derived layout even if the field has no parameters.
    _ = writeln!(module, "    _ = parameters[0];\n{body}    return array({});\n}}", list(&kernel.results));
    let source = Source { label: name.into(), wgsl: link::link(&module, ENTRY, name) };
    let refusal = |error| Error::invalid(format!("a WGSL function cannot be called {name}: {error}"));
    source.validate(&Capabilities::BASELINE).map_err(refusal)?;
    Ok(source.wgsl)
}

struct Printer<'k> {
    kernel: &'k Kernel,
    packed: Option<&'k PackedFunction>,
    /// What the function calls.
    library: String,
    body: String,
}

impl<'k> Printer<'k> {
    fn new(kernel: &'k Kernel, packed: Option<&'k PackedFunction>) -> Self {
        Self { kernel, packed, library: String::new(), body: String::new() }
    }

    /// What `parameter` takes for the one at `offset`.
    fn index(&self, offset: u32) -> u32 {
        self.packed.map_or(offset, |packed| packed.half(offset))
    }

    fn step(&mut self, id: usize, step: &Step) {
        match step {
            Step::Let(binding) => self.line(Wgsl.statement(binding, |binding| self.leaf(binding))),
            Step::Gather(lookup) => self.gather(id, lookup),
            Step::Pack(Tile(tile), columns) => self.line(format!("var t{tile} = array({});", list(columns))),
            Step::Unpack(Tile(tile), columns) => self.unpack(&format!("t{tile}"), columns),
            Step::Dense { output, matrix, transposed: false, input, then } => {
                self.dense(id, matrix);
                self.line(format!("var t{} = dense_{id}(t{});", output.0, input.0));
                then.iter().for_each(|formula| self.map(id, *output, formula));
            }
            Step::Map(tile, formula) => {
                self.line(format!("var t{}: array<f32, {}>;", tile.0, self.kernel.tiles[tile.0 as usize]));
                self.map(id, *tile, formula);
            }
            _ => unreachable!("a field's function neither differentiates nor writes"),
        }
    }

    fn gather(&mut self, id: usize, lookup: &Lookup) {
        let layout = &lookup.table.layout;
        self.library += &grid::constants(id, lookup);
        if let Some(packed) = self.packed {
            let runs = list(packed.levels(lookup.table.offset).iter().map(|(word, run)| {
                let [low, step] = [run.low, run.step].map(|value| Wgsl.literal(Type::Real, value.to_bits()));
                format!("Run({word}u, {}u, {low}, {step})", run.bits)
            }));
            _ = writeln!(self.library, "const RUNS_{id} = array({runs});");
        }
        wgsl!("function/gather")
            .flag("PACKED", self.packed.is_some())
            .text("ID", id)
            .number("OFFSET", lookup.table.offset)
            .number("LEVELS", layout.levels.len() as u32)
            .number("FEATURES", layout.features)
            .number("CORNERS", grid::corners(layout))
            .expand(true, &mut self.library);
        let padding = ", 0.0".repeat(4 - lookup.position.len());
        self.line(format!("let g{id} = gather_{id}(vec4f({}{padding}));", list(&lookup.position)));
        self.unpack(&format!("g{id}"), &lookup.features[0].columns);
    }

    fn dense(&mut self, id: usize, matrix: &Matrix) {
        wgsl!("function/dense")
            .text("ID", id)
            .number("OFFSET", self.index(matrix.offset))
            .number("ROWS", matrix.rows)
            .number("COLUMNS", matrix.columns)
            .flag("BIASED", matrix.bias.is_some())
            .number("BIAS", matrix.bias.map_or(0, |bias| self.index(bias)))
            .flag("ALIGNED", self.packed.is_none() && (matrix.offset | matrix.columns).is_multiple_of(4))
            .number("VECTORS", matrix.columns / 4)
            .expand(true, &mut self.library);
    }

    fn map(&mut self, id: usize, Tile(tile): Tile, formula: &Formula) {
        let parameters = list((0..formula.inputs.len()).map(|index| format!("a{index}: f32")));
        _ = writeln!(self.library, "fn formula_{id}({parameters}) -> f32 {{ {} }}", Wgsl.formula_body(formula));
        let arguments = list(formula.inputs.iter().map(|Tile(input)| format!("t{input}[i]")));
        let width = self.kernel.tiles[tile as usize];
        self.line(format!("for (var i = 0u; i < {width}u; i++) {{ t{tile}[i] = formula_{id}({arguments}); }}"));
    }

    fn unpack(&mut self, array: &str, columns: &[Option<Value>]) {
        for (column, value) in columns.iter().enumerate() {
            value.iter().for_each(|value| self.line(format!("let {value} = {array}[{column}];")));
        }
    }

    fn leaf(&self, binding: &Let) -> String {
        match binding.expr {
            Expr::Argument(index) => format!("inputs[{index}]"),
            Expr::Load(_, Index::At(row), column) => {
                format!("{}({row} + {column}u)", if binding.ty == Type::Real { "parameter" } else { "parameter_bits" })
            }
            Expr::Load(_, _, column) => format!("parameter({}u)", self.index(column)),
            _ => unreachable!("a field's function has no rows"),
        }
    }

    fn line(&mut self, statement: String) {
        _ = writeln!(self.body, "    {statement}");
    }
}

fn list(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
