//! The constants of a grid lookup, and its gather.

use std::fmt::Write;

use hashfield_core::grid::{Derivative, GridLayout, Level};
use hashfield_core::kernel::print::Dialect::Wgsl;
use hashfield_core::kernel::{Lookup, Type};

use super::shared_tiles::WorkgroupTiling;
use crate::template::{Template, wgsl};

/// `GRID_id`, `ORDERS_id` and `level_id`.
pub(crate) fn constants(id: usize, lookup: &Lookup) -> String {
    let GridLayout { dimensions, interpolation, periodic, levels, .. } = &*lookup.table.layout;
    let vector = |[x, y, z, w]: [u32; 4]| format!("vec4u({x}u, {y}u, {z}u, {w}u)");
    let orders: Vec<_> = lookup.features.iter().map(|f| vector(f.derivative.map(u32::from))).collect();
    let mut out = String::new();
    _ = writeln!(out, "const GRID_{id} = Grid({dimensions}u, {}u, {periodic});", interpolation.degree());
    _ = writeln!(out, "const ORDERS_{id} = array({});", orders.join(", "));
    // FXC takes a switch whose only case returns for a function that may not.
    _ = writeln!(out, "fn level_{id}(index: u32) -> Level {{\n    var level: Level;\n    switch index {{");
    for (index, &Level { scale, resolution, entries, first, hashed, factors }) in levels.iter().enumerate() {
        let case = if index == 0 { "default".into() } else { format!("case {index}u") };
        let scale = Wgsl.literal(Type::Real, scale.to_bits());
        let factors = vector(std::array::from_fn(|axis| if axis < *dimensions as usize { factors[axis] } else { 0 }));
        _ = writeln!(
            out,
            "        {case}: {{ level = Level({scale}, {resolution}u, {entries}u, {first}u, {hashed}, {factors}); }}"
        );
    }
    out + "    }\n    return level;\n}\n"
}

/// How many corners of a cell weigh anything.
pub(crate) fn corners(grid: &GridLayout) -> u32 {
    if grid.interpolation.degree() == 0 { 1 } else { 1 << grid.dimensions }
}

/// Defines the shape of a lookup.
pub(super) fn describe(template: Template, id: usize, lookup: &Lookup) -> Template {
    template
        .text("ID", id)
        .number("FEATURES", lookup.table.layout.features)
        .number("COLUMNS", lookup.table.layout.columns())
        .number("DERIVATIVES", lookup.features.len() as u32)
}

/// `gather.wgsl` for a step.
pub(super) fn gather(id: usize, lookup: &Lookup) -> Template {
    let grid = &lookup.table.layout;
    let part_features = grid.features.min(4);
    describe(wgsl!("gather"), id, lookup)
        .flag("HALF", lookup.table.half)
        .number("OFFSET", lookup.table.offset)
        .number("CORNERS", corners(grid))
        .number("PART_FEATURES", part_features)
        .number("PARTS", grid.columns() / part_features)
}

/// `matrix/gather.wgsl` for a step, if `workgroup` can share it evenly and has room to pass its results on.
pub(super) fn shared_gather(id: usize, lookup: &Lookup, workgroup: WorkgroupTiling) -> Option<Template> {
    let grid = &lookup.table.layout;
    let (columns, shares) = (grid.columns(), workgroup.shares);
    let suitable = shares > 1
        && matches!(&lookup.features[..], [only] if only.derivative == Derivative::default())
        && columns.is_multiple_of(8 * shares)
        && columns / 8 * workgroup.rows <= workgroup.staging_vectors();
    suitable.then(|| {
        wgsl!("matrix/gather")
            .text("ID", id)
            .number("SHARES", shares)
            .number("PARTS_EACH", columns / grid.features.min(4) / shares)
            .number("ELEMENTS", columns / 8)
            .number("ELEMENTS_EACH", columns / 8 / shares)
    })
}
