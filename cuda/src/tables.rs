//! Prints the scatters to single rows of tables, as a lattice or an octree has dozens of.
//!
//! A launch for each would cost more than it does, so they are part of the main pass. But if their tables' gradients outgrow the
//! cache, one later pass takes a table at a time. It computes the rows' numbers and weights again, which costs less than
//! passing them through memory.

use std::collections::{BTreeMap, HashMap, HashSet};

use hashfield_core::grid::{Interpolation, Level};
use hashfield_core::kernel::{Expr, Kernel, Let, Lookup, Step, Type, Value};

use crate::Role;
use crate::grid::or_zero;
use crate::listing::Transfer;
use crate::rows::Assembly;
use crate::scalars::Scalars;
use crate::template::blank;

/// In a smaller table, neighbouring threads would queue for the same rows.
const MIN_ENTRIES: u32 = 1 << 15;

/// The most bytes of gradients that are taken to stay in the cache.
const CACHED_BYTES: u64 = 24 << 20;

/// Whether a `Scatter` is to one row of a table, by its number, that few of the thread's neighbours add to as well.
pub fn is_to_a_row(kernel: &Kernel, lookup: &Lookup) -> bool {
    let layout = &lookup.table.layout;
    let is_plain = |level: &Level| level.scale == 1.0 && !level.hashed && level.factors[0] == 1;
    (layout.dimensions, layout.interpolation, layout.periodic) == (1, Interpolation::Nearest, false)
        && matches!(&layout.levels[..], [level] if is_plain(level) && level.entries >= MIN_ENTRIES)
        && !kernel.coherent
}

/// Prints such a scatter.
pub fn scatter(code: &mut String, lookup: &Lookup) {
    let (table, position) = (&lookup.table, lookup.position[0]);
    let (entries, features) = (table.layout.levels[0].entries, table.layout.features);
    for (first, columns) in (0..).step_by(4).zip(lookup.features[0].columns.chunks(4)) {
        let terms: Vec<_> = columns.iter().copied().map(or_zero).collect();
        let entry = format!("u32(__float2int_rd({position} + 0.5f)) % {}", blank(format_args!("{entries}u")));
        let (index, count) = (format!("{} + {entry} * {features}", blank(table.offset + first)), terms.len());
        emit!(code, "if (alive) gradients.add_nonzero<{count}>({index}, {{{}}});", terms.join(", "));
    }
}

/// The later pass.
pub struct Deferred {
    /// For each table, the code that scatters a row's terms.
    cases: Vec<String>,
    /// The main pass's part: it leaves the values that cannot be computed again.
    pub stores: Vec<Transfer>,
}

impl Deferred {
    /// `None` if the gradients stay in the cache anyway.
    pub fn plan(assembly: &mut Assembly) -> Option<Self> {
        let (kernel, mut tables) = (assembly.kernel, BTreeMap::<u32, Vec<&Lookup>>::new());
        for step in &kernel.steps {
            match step {
                Step::Scatter(lookup) if is_to_a_row(kernel, lookup) => {
                    tables.entry(lookup.table.offset).or_default().push(lookup)
                }
                _ => {}
            }
        }
        let bytes: u64 = tables.values().map(|lookups| 4 * u64::from(lookups[0].table.layout.parameters())).sum();
        if tables.len() < 2 || bytes <= CACHED_BYTES {
            return None;
        }
        let (mut columns, mut stores) = (HashMap::new(), Vec::new());
        let case = |lookups: &Vec<&Lookup>| {
            let (mut code, mut scalars) = (String::new(), Scalars::new(kernel));
            let (steps, kept) = sources(kernel, lookups);
            for (value, ty) in kept {
                let [name, to_word, from_word] = match ty {
                    Type::Real => ["float", "to_bits", "from_bits"],
                    _ => ["u32", "u32", "u32"],
                };
                let column = *columns.entry(value).or_insert_with(|| {
                    let column = assembly.scratch_columns(1);
                    let code = format!("if (alive) *scratch_at(spilled, {column}, row) = {to_word}({value});\n");
                    stores.push(Transfer { values: vec![value], code });
                    column
                });
                emit!(code, "const {name} {value} = {from_word}(*scratch_at(spilled, {column}, row));");
            }
            steps.into_iter().for_each(|step| scalars.step(&mut code, step));
            lookups.iter().for_each(|lookup| scatter(&mut code, lookup));
            code
        };
        // The last first, as a grid's levels go.
        Some(Self { cases: tables.values().rev().map(case).collect(), stores })
    }

    pub fn add_pass(&self, assembly: &mut Assembly) {
        let mut body = "for_each_batch<256>(count, [&](u32 row, bool alive, u32) INLINED {\n".to_owned();
        for (table, code) in self.cases.iter().enumerate() {
            emit!(body, "if (blockIdx.y == {table}) {{\n{code}}}");
        }
        emit!(body, "}});");
        assembly.pass("scatter_tables", Role::ScatterTables(self.cases.len() as u32), (256, 4), 0, &body);
    }
}

/// The steps that compute what `lookups` read, and the values that those start from: results of tiles and gathers, and
/// words that the kernel may overwrite.
fn sources<'k>(kernel: &'k Kernel, lookups: &[&Lookup]) -> (Vec<&'k Step>, Vec<(Value, Type)>) {
    let read = lookups.iter().flat_map(|lookup| lookup.position.iter().copied().chain(lookup.columns()));
    let (mut needed, mut steps, mut kept) = (read.collect::<HashSet<_>>(), Vec::new(), Vec::new());
    for step in kernel.steps.iter().rev() {
        for value in step.values_defined() {
            match step {
                _ if !needed.remove(&value) => {}
                &Step::Let(Let { ty, expr: Expr::Load(slot, ..), .. }) if kernel.slots[slot.0 as usize].written => {
                    kept.push((value, ty))
                }
                Step::Let(_) => {
                    needed.extend(step.values_read());
                    steps.push(step);
                }
                _ => kept.push((value, Type::Real)),
            }
        }
    }
    steps.reverse();
    (steps, kept)
}
