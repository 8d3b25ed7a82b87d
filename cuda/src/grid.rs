//! Prints grid lookups, and the passes that gather ahead of the main one and scatter after it.

use hashfield_core::grid::{Interpolation, Level};
use hashfield_core::kernel::{Lookup, Step, Value};

use crate::listing::Transfer;
use crate::rows::{Assembly, Frame, define_columns, list};
use crate::scalars::{Scalars, pointer};
use crate::template::blank;
use crate::{Role, bins};

/// The most results of a lookup that is inlined. More would spill from the registers anyway, and the compiler takes
/// minutes over the third derivatives of 16 levels.
const MOST_INLINED_RESULTS: u32 = 128;

/// Prints the `Gather` that is lookup number `index`, or has it made ahead and returns the loads of its results.
pub fn gather(assembly: &mut Assembly, code: &mut String, index: usize, lookup: &Lookup) -> Vec<Transfer> {
    declare(assembly, index, lookup);
    if let Some(position) = assembly.kernel.steps_ahead_of(lookup).filter(|_| pays_to_gather_ahead(assembly, lookup)) {
        return gather_ahead(assembly, index, lookup, &position);
    }
    let place = place_type(assembly, index, lookup);
    emit!(code, "const {place} place{index}(Alone<Grid{index}>{{{}}});", list(&lookup.position));
    (0..lookup.table.layout.levels.len()).for_each(|level| gather_level(assembly, code, index, lookup, level));
    Vec::new()
}

/// It does if it can keep each level in shared memory, and for a kernel that trains, whose tiles leave lookups little
/// cache and whose code is long enough without them.
fn pays_to_gather_ahead(assembly: &Assembly, lookup: &Lookup) -> bool {
    let trains = assembly.kernel.gradients.is_some();
    assembly.frame == Frame::Rows && (trains || (lookup.is_plain() && is_staged(assembly, lookup)))
}

fn is_staged(assembly: &Assembly, lookup: &Lookup) -> bool {
    !assembly.kernel.coherent && largest_level_bytes(lookup) <= level_room(assembly).into()
}

fn largest_level_bytes(lookup: &Lookup) -> u64 {
    let layout = &lookup.table.layout;
    layout.levels.iter().map(|level| 2 * u64::from(level.entries * layout.features)).max().unwrap_or(0)
}

/// The shared memory that a block gives a level: a power of two, as hashed levels are, with room to spare.
fn level_room(assembly: &Assembly) -> u32 {
    1 << (assembly.target.shared_bytes - 1).ilog2()
}

fn gather_ahead(assembly: &mut Assembly, index: usize, lookup: &Lookup, position: &[&Step]) -> Vec<Transfer> {
    let (layout, is_rounded) = (&lookup.table.layout, lookup.is_plain());
    let (levels, words) = (layout.levels.len() as u32, layout.features >> u32::from(is_rounded));
    let level_words = words * lookup.features.len() as u32;
    let (first_spilled, staged) = (assembly.scratch_columns(levels * level_words), is_staged(assembly, lookup));
    let place = if staged { format!("Alone<Grid{index}>") } else { place_type(assembly, index, lookup) };
    let mut body = format!(
        "gather_ahead<Grid{index}, {place}, {staged}, {is_rounded}>({}, LEVELS{index}[blockIdx.y], {{{}}}, count, scratch_at(spilled, {first_spilled} + blockIdx.y * {level_words}), [&](u32 row) {{\n",
        table_start(assembly, lookup),
        derivatives(lookup),
    );
    let mut scalars = Scalars::new(assembly.kernel);
    position.iter().for_each(|step| scalars.step(&mut body, step));
    emit!(body, "return Alone<Grid{index}>{{{}}};\n}});", list(&lookup.position));
    let (shape, shared_bytes) = if staged { ((1024, 1), largest_level_bytes(lookup) as u32) } else { ((256, 4), 0) };
    assembly.pass(&format!("gather{index}"), Role::Gather(levels), shape, shared_bytes, &body);

    let fetch = |(number, columns): (u32, &[Option<Value>])| {
        let (name, scratch_column) = (format!("features{index}_{number}"), first_spilled + number * words);
        let mut code =
            format!("const auto {name} = load<{words}>(scratch_at(spilled, {scratch_column}, row, {words}));\n");
        define_columns(&mut code, columns, |at| match is_rounded {
            true => format!("{}({name}.at[{}])", ["from_half", "from_high_half"][at % 2], at / 2),
            false => format!("from_bits({name}.at[{at}])"),
        });
        Transfer { values: columns.iter().flatten().copied().collect(), code }
    };
    (0..).zip((0..layout.levels.len()).flat_map(|level| level_columns(lookup, level))).map(fetch).collect()
}

fn table_start(assembly: &Assembly, Lookup { table, .. }: &Lookup) -> String {
    format!("{} + {}", pointer(assembly.kernel, table.slot), blank(table.offset >> u32::from(table.half)))
}

/// Pairing does the arithmetic twice, and coherent rows share cache lines without it.
fn place_type(assembly: &Assembly, index: usize, lookup: &Lookup) -> String {
    let scattered = !assembly.kernel.coherent && assembly.frame == Frame::Rows;
    let paired = scattered && lookup.table.layout.interpolation != Interpolation::Nearest;
    format!("{}<Grid{index}>", if paired { "Paired" } else { "Alone" })
}

fn gather_level(assembly: &Assembly, code: &mut String, index: usize, lookup: &Lookup, level: usize) {
    let (table, name) = (&lookup.table, format!("level{index}_{level}"));
    let start = table_start(assembly, lookup);
    let literal = level_literal(&table.layout.levels[level]);
    let call = match table.layout.columns() * lookup.features.len() as u32 <= MOST_INLINED_RESULTS {
        true => format!("place{index}.gather({start}, Level{literal}, {{{}}})", derivatives(lookup)),
        false => format!("gather_outlined<{}>(place{index}, {start}, Level{literal})", derivatives(lookup)),
    };
    emit!(code, "const auto {name} = {call};");
    for (derivative, columns) in level_columns(lookup, level).enumerate() {
        define_columns(code, columns, |at| format!("{name}.at[{derivative}][{at}]"));
    }
}

/// The main pass's part in a `Scatter`: the first of the scratch columns that it fills, and the stores that do.
pub fn keep_terms(assembly: &mut Assembly, lookup: &Lookup) -> (u32, Vec<Transfer>) {
    let layout = &lookup.table.layout;
    let first = assembly.scratch_columns(layout.dimensions + layout.columns() * lookup.features.len() as u32);
    let position: Vec<_> = lookup.position.iter().copied().map(Some).collect();
    let terms = (0..layout.levels.len()).flat_map(|level| level_columns(lookup, level));
    let mut scratch_column = first;
    let store = |values: &[Option<Value>]| {
        let words: Vec<_> = values.iter().map(|&value| format!("to_bits({})", or_zero(value))).collect();
        let (size, words) = (words.len() as u32, words.join(", "));
        let code =
            format!("if (alive) store<{size}>(scratch_at(spilled, {scratch_column}, row, {size}), {{{words}}});\n");
        scratch_column += size;
        Transfer { values: values.iter().flatten().copied().collect(), code }
    };
    (first, position.chunks(1).chain(terms).map(store).collect())
}

/// Adds the passes that finish the `Scatter` that is lookup number `index`.
pub fn scatter(assembly: &mut Assembly, index: usize, lookup: &Lookup, first_spilled: u32) {
    declare(assembly, index, lookup);
    let layout = &lookup.table.layout;
    let terms = format!(
        "const Scatter<Grid{index}, {}> scatter = {{scratch_at(spilled, {first_spilled}), capacity, count, {}, {{{}}}, gradients}};\n",
        lookup.features.len(),
        blank(lookup.table.offset),
        derivatives(lookup)
    );

    // Fixed point keeps more bits than f16, and fewer than f32.
    if assembly.kernel.half && !assembly.kernel.coherent {
        let most_entries = level_room(assembly) / 4;
        let body = format!("{terms}scatter_privatised(scatter, LEVELS{index});\n");
        let (role, threads) = (
            Role::ScatterPrivatised { layout: layout.clone(), most_entries },
            if layout.dimensions < 4 { 1024 } else { 512 },
        );
        assembly.pass(&format!("scatter_privatised{index}"), role, (threads, 1), 4 * most_entries, &body);
    }

    bins::passes(assembly, index, lookup, &terms);

    // Finest first, so that the optimizer, which starts with the coarsest, finds their gradients still in the cache.
    let levels = layout.levels.len() as u32;
    let vector = if assembly.target.capability >= 90 { layout.features.min(4) } else { 1 };
    let sides = if layout.interpolation == Interpolation::Nearest { 1 } else { 2 };
    let mut body = format!("{terms}const u32 level = {levels} - 1 - binned_levels - blockIdx.y;\n");
    emit!(
        body,
        "scatter_direct<{vector}>(scatter, LEVELS{index}, level < first_binned ? level : level + binned_levels);"
    );
    let role = Role::ScatterDirect { levels, lanes: sides * layout.features / vector };
    assembly.pass(&format!("scatter{index}"), role, (256, 1), 0, &body);
}

fn declare(assembly: &mut Assembly, index: usize, lookup: &Lookup) {
    assembly.declarations += &declaration(index, lookup);
}

/// `LEVELS{index}` and `Grid{index}`.
pub fn declaration(index: usize, lookup: &Lookup) -> String {
    let (layout, mut code) = (&lookup.table.layout, String::new());
    let levels: Vec<_> = layout.levels.iter().map(level_literal).collect();
    emit!(code, "__constant__ Level LEVELS{index}[] = {{{}}};", levels.join(", "));
    emit!(code, "struct Grid{index} {{");
    emit!(
        code,
        "static constexpr int D = {}, F = {}, DEGREE = {};",
        layout.dimensions,
        layout.features,
        layout.interpolation.degree()
    );
    emit!(code, "static constexpr bool PERIODIC = {}, HALF = {};\n}};", layout.periodic, lookup.table.half);
    code
}

/// A level's columns, for each derivative.
fn level_columns(lookup: &Lookup, level: usize) -> impl Iterator<Item = &[Option<Value>]> {
    let features = lookup.table.layout.features as usize;
    lookup.features.iter().map(move |derivative| &derivative.columns[level * features..][..features])
}

fn derivatives(lookup: &Lookup) -> String {
    let words: Vec<_> =
        lookup.features.iter().map(|each| format!("{:#x}u", u32::from_le_bytes(each.derivative))).collect();
    words.join(", ")
}

pub fn level_literal(level: &Level) -> String {
    let Level { scale, resolution, entries, first, hashed, factors: [x, y, z, w] } = level;
    let [scale, hashed] = [blank(format_args!("{scale:e}f")), blank(hashed)];
    let [resolution, entries, first, x, y, z, w] =
        [resolution, entries, first, x, y, z, w].map(|n| blank(format_args!("{n}u")));
    format!("{{{scale}, {resolution}, {entries}, {first}, {hashed}, {{{x}, {y}, {z}, {w}}}}}")
}

pub fn or_zero(value: Option<Value>) -> String {
    value.map_or("0.0f".into(), |value| value.to_string())
}
