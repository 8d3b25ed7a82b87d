//! Prints grid lookups, and the passes that gather ahead of the main one and scatter after it.

use std::collections::HashSet;

use hashfield_core::grid::{Interpolation, Level};
use hashfield_core::kernel::{Lookup, Step, Value};

use crate::rows::{Assembly, Frame, list};
use crate::scalars::{Scalars, pointer};
use crate::{Role, knob};

/// The f16 columns that a thread of a gather pass hands on: one 16-byte store.
const CHUNK: usize = 8;

/// Prints the `Gather` that is step `index`.
pub fn gather(assembly: &mut Assembly, code: &mut String, index: usize, lookup: &Lookup) {
    declare(assembly, index, lookup);
    match position_steps(assembly, lookup).filter(|_| pays_to_gather_ahead(assembly, lookup)) {
        Some(position) => gather_ahead(assembly, code, index, lookup, &position),
        None => {
            place(assembly, code, index, lookup);
            (0..lookup.table.layout.levels.len())
                .for_each(|level| gather_level(assembly, code, index, lookup, level));
        }
    }
}

/// A kernel that trains fills the multiprocessor's memory with tiles, which leaves its loads no cache and few warps.
fn pays_to_gather_ahead(assembly: &Assembly, lookup: &Lookup) -> bool {
    let kernel = assembly.kernel;
    let plain = matches!(&lookup.features[..], [features] if features.derivative == [0; 4]);
    let trains = kernel.steps.iter().any(|step| matches!(step, Step::Outer { .. }));
    plain
        && kernel.half
        && !kernel.tiles.is_empty()
        && assembly.frame == Frame::Rows
        && knob("AHEAD", 1) + u32::from(trains) >= 2
}

/// The steps that compute a lookup's position, if it depends on no tile or other lookup.
fn position_steps<'k>(assembly: &Assembly<'k>, lookup: &Lookup) -> Option<Vec<&'k Step>> {
    let mut needed: HashSet<Value> = lookup.position.iter().copied().collect();
    let mut steps = Vec::new();
    for step in assembly.kernel.steps.iter().rev() {
        if matches!(step, Step::Let(binding) if needed.remove(&binding.value)) {
            needed.extend(step.values_read());
            steps.push(step);
        }
    }
    steps.reverse();
    needed.is_empty().then_some(steps)
}

fn gather_ahead(
    assembly: &mut Assembly,
    code: &mut String,
    index: usize,
    lookup: &Lookup,
    position: &[&Step],
) {
    let (layout, columns) = (&lookup.table.layout, &lookup.features[0].columns);
    let chunks = columns.len().div_ceil(CHUNK);
    let first_plane = assembly.planes(4 * chunks as u32);
    let (mut batch, mut scalars) = (String::new(), Scalars::new(assembly.kernel));
    position.iter().for_each(|step| scalars.step(&mut batch, step));
    place(assembly, &mut batch, index, lookup);
    for (chunk, columns) in columns.chunks(CHUNK).enumerate() {
        let at =
            format!("plane(planes, capacity, {}) + 4 * u64(row)", first_plane + 4 * chunk as u32);
        emit!(batch, "if (blockIdx.y == {chunk}) {{");
        let features = layout.features as usize;
        for level in chunk * CHUNK / features..(chunk * CHUNK + columns.len()) / features {
            gather_level(assembly, &mut batch, index, lookup, level);
        }
        let half = |column: usize| or_zero(columns.get(column).copied().flatten());
        let words = [0, 2, 4, 6]
            .map(|column| format!("pack_halves({}, {})", half(column), half(column + 1)));
        emit!(batch, "if (alive) store<4>({at}, {{{}}});\n}}", words.join(", "));

        emit!(code, "const auto chunk{index}_{chunk} = load<4>({at});");
        for (column, value) in columns.iter().enumerate() {
            let (convert, word) = (["from_half", "from_high_half"][column % 2], column / 2);
            value.iter().for_each(|value| {
                emit!(code, "const float {value} = {convert}(chunk{index}_{chunk}.at[{word}]);")
            });
        }
    }
    let body = format!("for_each_batch(count, [&](u32 row, bool alive) {{\n{batch}}});\n");
    assembly.pass(
        &format!("gather{index}"),
        Role::Gather(chunks as u32),
        (256, knob("GBLOCKS", 4)),
        0,
        &body,
    );
}

fn place(assembly: &Assembly, code: &mut String, index: usize, lookup: &Lookup) {
    let own = format!("Alone<Grid{index}>{{{}}}", list(&lookup.position));
    let wanted =
        if assembly.frame == Frame::Render { knob("RPAIR", 1) } else { knob("PAIR", 1) } == 1;
    // Derivatives multiply the arithmetic, which pairing does twice.
    if wanted
        && lookup.features.len() == 1
        && lookup.table.layout.interpolation != Interpolation::Nearest
    {
        emit!(code, "const Paired<Grid{index}> place{index}({own});");
    } else {
        emit!(code, "const auto place{index} = {own};");
    }
}

fn gather_level(
    assembly: &Assembly,
    code: &mut String,
    index: usize,
    lookup: &Lookup,
    level: usize,
) {
    let (table, name) = (&lookup.table, format!("level{index}_{level}"));
    let start = format!(
        "{} + {}",
        pointer(assembly.kernel, table.slot),
        table.offset >> u32::from(table.half)
    );
    let literal = level_literal(&table.layout.levels[level]);
    emit!(
        code,
        "const auto {name} = place{index}.gather({start}, Level{literal}, {});",
        derivatives(lookup)
    );
    for (derivative, columns) in level_columns(lookup, level).enumerate() {
        for (feature, value) in columns.iter().enumerate() {
            value.iter().for_each(|value| {
                emit!(code, "const float {value} = {name}.at[{derivative}][{feature}];")
            });
        }
    }
}

/// Prints the main pass's part in a `Scatter`, and returns the first of the planes that it fills.
pub fn keep_terms(assembly: &mut Assembly, code: &mut String, lookup: &Lookup) -> u32 {
    let layout = &lookup.table.layout;
    let first =
        assembly.planes(layout.dimensions + layout.columns() * lookup.features.len() as u32);
    let position: Vec<_> = lookup.position.iter().copied().map(Some).collect();
    let terms = (0..layout.levels.len()).flat_map(|level| level_columns(lookup, level));
    let mut plane = first;
    for values in position.chunks(1).chain(terms) {
        let words: Vec<_> =
            values.iter().map(|&value| format!("to_bits({})", or_zero(value))).collect();
        let (size, words) = (words.len() as u32, words.join(", "));
        emit!(
            code,
            "if (alive) store<{size}>(plane(planes, capacity, {plane}) + u64(row) * {size}, {{{words}}});"
        );
        plane += size;
    }
    first
}

/// Adds the passes that finish the `Scatter` that is step `index`.
pub fn scatter(assembly: &mut Assembly, index: usize, lookup: &Lookup, first_plane: u32) {
    declare(assembly, index, lookup);
    let layout = &lookup.table.layout;
    let levels: Vec<_> = layout.levels.iter().map(level_literal).collect();
    emit!(assembly.declarations, "__constant__ Level LEVELS{index}[] = {{{}}};", levels.join(", "));
    let terms = format!(
        "const Scatter<Grid{index}, {}> scatter = {{plane(planes, capacity, {first_plane}), capacity, count, {}, {}, gradients}};\n",
        lookup.features.len(),
        lookup.table.offset,
        derivatives(lookup)
    );

    // A power of two, so that a hashed level's slices are equal.
    let slice_bytes = (1 << assembly.target.shared_bytes.ilog2()).min(1024 * knob("SLICE", 128));
    let slice = slice_bytes / (4 * layout.features);
    let threads = if layout.features << layout.dimensions <= 16 { 1024 } else { 256 };
    let body = format!("{terms}scatter_owned<{slice}>(scatter, LEVELS{index});\n");
    let role = Role::ScatterOwned { layout: layout.clone(), slice };
    assembly.pass(&format!("scatter_owned{index}"), role, (threads, 1), slice_bytes, &body);

    let vector = if assembly.target.capability >= 90 { layout.features.min(4) } else { 1 };
    let sides = if layout.interpolation == Interpolation::Nearest { 1 } else { 2 };
    let body = format!(
        "{terms}scatter_direct<{vector}>(scatter, LEVELS{index}, first_level + blockIdx.y);\n"
    );
    let role = Role::ScatterDirect {
        levels: levels.len() as u32,
        lanes: sides * layout.features / vector,
    };
    assembly.pass(&format!("scatter{index}"), role, (256, 1), 0, &body);
}

fn declare(assembly: &mut Assembly, index: usize, lookup: &Lookup) {
    let (layout, code) = (&lookup.table.layout, &mut assembly.declarations);
    emit!(code, "struct Grid{index} {{");
    emit!(
        code,
        "static constexpr int D = {}, F = {}, DEGREE = {};",
        layout.dimensions,
        layout.features,
        layout.interpolation.degree()
    );
    emit!(
        code,
        "static constexpr bool PERIODIC = {}, HALF = {};\n}};",
        layout.periodic,
        lookup.table.half
    );
}

/// A level's columns, for each derivative.
fn level_columns(lookup: &Lookup, level: usize) -> impl Iterator<Item = &[Option<Value>]> {
    let features = lookup.table.layout.features as usize;
    lookup
        .features
        .iter()
        .map(move |derivative| &derivative.columns[level * features..][..features])
}

fn derivatives(lookup: &Lookup) -> String {
    let words: Vec<_> = lookup
        .features
        .iter()
        .map(|each| format!("{:#x}u", u32::from_le_bytes(each.derivative)))
        .collect();
    format!("{{{}}}", words.join(", "))
}

fn level_literal(level: &Level) -> String {
    let Level { scale, resolution, entries, first, hashed, factors: [x, y, z, w] } = level;
    format!(
        "{{{scale:e}f, {resolution}u, {entries}u, {first}u, {hashed}, {{{x}u, {y}u, {z}u, {w}u}}}}"
    )
}

fn or_zero(value: Option<Value>) -> String {
    value.map_or("0.0f".into(), |value| value.to_string())
}
