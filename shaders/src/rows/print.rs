//! Prints a kernel's steps as WGSL: scalar maths in line, and a call for each primitive.
//!
//! It defines `steps(row, is_live)`, and `before_rows()` and `after_rows(group, thread)` for what a thread does once.

mod tiled;
mod tiles;

use std::collections::{BTreeMap, HashMap};
use std::fmt::{Display, Write};

use hashfield_core::kernel::print::Dialect::Wgsl;
use hashfield_core::kernel::{Binary, Cell, Expr, Index, Let, Lookup, Reduction, Slot, Step, Type, Value};

use super::slots::entry_words;
use super::{Layout, grid};
use crate::shader::Element;
use crate::template::{Template, wgsl};

impl Layout<'_> {
    /// Appends the steps and all that they call.
    pub fn print(&self, out: &mut String) {
        let mut printer = Printer {
            layout: self,
            items: out,
            before: String::new(),
            body: String::new(),
            after: String::new(),
            reals: vec![true; self.kernel.values as usize + 1],
            zero: None,
            loads: HashMap::new(),
            stores: BTreeMap::new(),
            reductions: 0,
            hazards: tiles::Hazards::default(),
        };
        printer.shared_items();
        self.steps.iter().enumerate().for_each(|(id, step)| printer.step(id, step));
        printer.finish();
    }
}

struct Printer<'a> {
    layout: &'a Layout<'a>,
    /// Declarations, and the bodies of the three functions.
    items: &'a mut String,
    before: String,
    body: String,
    after: String,
    /// Which values are reals.
    reals: Vec<bool>,
    /// The real zero, which a tape records once.
    zero: Option<Value>,
    /// The names of the elements loaded so far.
    loads: HashMap<(Slot, Index, u32), String>,
    /// For each slot, the words that wait to be stored in one of its rows, so that neighbours are stored together.
    stores: BTreeMap<Slot, (Index, BTreeMap<u32, String>)>,
    reductions: usize,
    hazards: tiles::Hazards,
}

impl Printer<'_> {
    fn line(&mut self, statement: impl Display) {
        _ = writeln!(self.body, "    {statement}");
    }

    fn item(&mut self, declaration: impl Display) {
        _ = writeln!(self.items, "{declaration}");
    }

    fn file(&mut self, template: Template) {
        template.expand(self.layout.capabilities.unroll, self.items);
    }

    fn shared_items(&mut self) {
        let layout = self.layout;
        match layout.thread_tiles {
            Some(tiling) => self.tiled_items(tiling),
            None => self.tile_items(),
        }
        if layout.has_scratch() {
            self.file(
                wgsl!("scratch")
                    .number("SCRATCH_COLUMNS", layout.scratch_columns)
                    .number("START", layout.scratch_start()),
            );
        }
        if layout.steps.iter().any(|step| matches!(step, Step::Gather(_))) {
            self.file(wgsl!("grid"));
        }
        if !layout.slots.reductions.is_empty() {
            self.file(wgsl!("reduce"));
        }
        for buffer in layout.slots.buffers.iter().flatten() {
            if buffer.element == Element::AtomicWord {
                self.file(buffer.element.adder(&buffer.name));
            }
        }
    }

    fn step(&mut self, id: usize, step: &Step) {
        match step {
            Step::Let(binding) => self.scalar(binding),
            Step::Guard(proceed) => {
                self.flush_stores();
                self.line(format_args!("if !{proceed} {{ return; }}"));
            }
            &Step::Store(slot, index, column, value) => {
                if self.stores.get(&slot).is_some_and(|(waiting, _)| *waiting != index) {
                    self.flush_stores();
                }
                let bits = self.bits(value);
                self.stores.entry(slot).or_insert((index, BTreeMap::new())).1.insert(column, bits);
            }
            &Step::Reduce(cell, how, value) => self.reduce(cell, how, value),
            Step::Gather(lookup) => self.gather(id, lookup),
            Step::Scatter(lookup) => self.feed(id, lookup),
            Step::Pack(..) | Step::Unpack(..) | Step::Dense { .. } | Step::Map(..) | Step::Outer { .. } => {
                self.flush_stores();
                if self.layout.uses_thread_tiles() { self.tiled_step(id, step) } else { self.tile_step(id, step) }
            }
        }
    }

    fn finish(mut self) {
        self.flush_stores();
        for (index, value) in self.layout.kernel.results.iter().enumerate() {
            self.line(format_args!("results[{index}] = {value};"));
        }
        self.end_batch();
        let Self { items, before, body, after, .. } = self;
        _ = writeln!(items, "fn before_rows() {{\n{before}}}");
        _ = writeln!(items, "fn steps(row: u32, is_live: bool) {{\n{body}}}");
        _ = writeln!(items, "fn after_rows(group: u32, thread: u32) {{\n{after}}}");
    }

    fn bits(&self, value: Value) -> String {
        if self.reals[value.0 as usize] { format!("to_bits({value})") } else { value.to_string() }
    }

    fn scalar(&mut self, binding: &Let) {
        self.reals[binding.value.0 as usize] = binding.ty == Type::Real;
        if (binding.ty, &binding.expr) == (Type::Real, &Expr::Constant(0)) {
            self.zero = Some(binding.value);
        }
        let leaf = match binding.expr {
            Expr::Load(slot, index, column) if binding.ty == Type::Real => {
                format!("from_bits({})", self.load(slot, index, column))
            }
            Expr::Load(slot, index, column) => self.load(slot, index, column),
            // Mesa makes an undefined value of a division by a literal zero.
            Expr::Binary(Binary::Div, a, b) if self.zero == Some(b) => {
                let value = binding.value;
                return self.line(format_args!("let {value} = {a} * from_bits(INFINITY_BITS);"));
            }
            Expr::Argument(index) => format!("arguments[{index}]"),
            Expr::Uniform(index) => format!("params.uniform_{index}"),
            _ => "row".into(),
        };
        self.line(Wgsl.statement(binding, |_| leaf));
    }

    /// A word of a slot. Its element is loaded whole, once.
    fn load(&mut self, slot: Slot, index: Index, column: u32) -> String {
        let slots = &self.layout.slots;
        let key = (slot, index, column / slots.width(slot));
        if !self.loads.contains_key(&key) {
            let name = format!("loaded_{}", self.loads.len());
            let load = slots.load(slot, &slots.position(slot, index, key.2));
            if index == Index::First && slots.is_atomic(slot) {
                // Atomic loads pass the caches, so all rows would queue for this word.
                self.item(format_args!("var<private> {name}: u32;"));
                _ = writeln!(self.before, "    {name} = {load};");
            } else {
                self.line(format_args!("let {name} = {load};"));
            }
            self.loads.insert(key, name);
        }
        format!("{}{}", self.loads[&key], slots.component(slot, column))
    }

    fn flush_stores(&mut self) {
        let slots = &self.layout.slots;
        for (slot, (index, words)) in std::mem::take(&mut self.stores) {
            let inside = match index {
                Index::At(row) => format!(" && {row} < {}", slots.rows(slot)),
                Index::This | Index::First => String::new(),
            };
            self.line(format_args!("if is_live{inside} {{ {} }}", slots.store(slot, index, &words).join(" ")));
        }
    }

    /// A thread combines its own rows, and its workgroup ends with one atomic.
    fn reduce(&mut self, Cell { slot, column }: Cell, how: Reduction, value: Value) {
        let slots = &self.layout.slots;
        let (own, all) = (format!("own_{}", self.reductions), format!("all_{}", self.reductions));
        self.reductions += 1;
        let (name, cell) = (&slots.buffer(slot).name, slots.element(slot, &format!("{column}u")));
        let (how, atomic) = match how {
            Reduction::Sum => ("SUM", format!("add_to_{name}(params.{name}_at + {column}u, from_bits({all}))")),
            Reduction::IntSum => ("INT_SUM", format!("atomicAdd(&{cell}, {all})")),
            Reduction::IntMax => ("INT_MAX", format!("atomicMax(&{cell}, {all})")),
            Reduction::IntOr => ("INT_OR", format!("atomicOr(&{cell}, {all})")),
        };
        self.item(format_args!("var<private> {own}: u32;"));
        self.line(format!("if is_live {{ {own} = combine({how}, {own}, {}); }}", self.bits(value)));
        _ = writeln!(self.after, "    let {all} = reduce({how}, thread, {own});");
        _ = writeln!(self.after, "    if {all} != 0u {{ {atomic}; }}");
    }

    /// Prints the call that fills `gathered_id`.
    fn look_up(&mut self, id: usize, lookup: &Lookup) {
        let (slots, table) = (&self.layout.slots, &lookup.table);
        let (words, width) = (entry_words(table), slots.width(table.slot));
        let loads = (0..words / width).map(|i| slots.load(table.slot, &format!("word / {width}u + {i}u")));
        let words: Vec<_> = loads.chain((words..4).map(|_| "0u".into())).collect();
        self.item(format_args!("fn table_words_{id}(word: u32) -> vec4u {{ return vec4u({}); }}", words.join(", ")));
        self.item(grid::constants(id, lookup));
        self.file(grid::gather(id, lookup));
        let position = vector(lookup.position.iter().copied().map(Some));
        match self.layout.workgroup.and_then(|workgroup| grid::shared_gather(id, lookup, workgroup)) {
            Some(shared) => {
                self.file(shared);
                self.line(format_args!("shared_gather_{id}({position});"));
            }
            None => self.line(format_args!("gather_{id}({position}, is_live);")),
        }
    }

    fn gather(&mut self, id: usize, lookup: &Lookup) {
        match self.layout.ahead.iter().find(|ahead| ahead.step == id) {
            Some(ahead) => {
                self.file(ahead.fetch(lookup));
                self.line(format_args!("fetch_features_{id}(is_live);"));
            }
            None => self.look_up(id, lookup),
        }
        let columns = lookup.features.iter().flat_map(|features| &features.columns);
        for (column, value) in columns.enumerate() {
            if let Some(value) = value {
                self.line(format_args!("let {value} = gathered_{id}[{column}];"));
            }
        }
    }

    /// Leaves a row's position and gradients for `scatter/feed.wgsl`.
    fn feed(&mut self, id: usize, lookup: &Lookup) {
        let layout = self.layout;
        let Cell { slot, column } = layout.kernel.gradients.expect("a scatter has gradients").factor;
        let factor = self.load(slot, Index::First, column);
        let position = vector(lookup.position.iter().copied().map(Some));
        let vectors = lookup.features.iter().flat_map(|features| features.columns.chunks(4));
        let scaled = vectors.map(|columns| format!("{} * from_bits({factor})", vector(columns.iter().copied())));
        let &(_, first) = layout.feeds.iter().find(|(step, _)| *step == id).expect("it has scratch_columns");
        self.line("if is_live {");
        for (vector, scratch_column) in std::iter::once(position).chain(scaled).zip(first..) {
            self.line(format_args!("    feed({scratch_column}u, {vector});"));
        }
        self.line("}");
    }
}

/// A vector of up to four reals, with zero for each that is missing.
fn vector(values: impl Iterator<Item = Option<Value>>) -> String {
    let mut reals: Vec<_> = values.map(|value| value.map_or("0.0".into(), |v| v.to_string())).collect();
    reals.resize(4, "0.0".into());
    format!("vec4f({})", reals.join(", "))
}
