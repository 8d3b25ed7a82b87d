//! Grids on their own. Each kernel costs seconds to compile, so each case varies several things at once.

use super::Points::{Exact, OneCell, Outside, Runs};
use super::Work::{Both, Infer, Probe, Second, Train};
use super::{Model, Sizes, Spec};
use crate::harness::Cases;
use crate::reference::grid::Blend::{Linear, Nearest, Smoothstep};
use crate::reference::grid::{Grid, Kind};

/// Two dense levels, one of them padded, and three hashed ones.
pub const HASH: Grid = Grid {
    dimensions: 3,
    features: 2,
    levels: 5,
    base: 5,
    growth: 1.6,
    kind: Kind::Hash(10),
    blend: Linear,
    periodic: false,
    first_prime: 1,
};

/// Enough for large levels to be binned.
pub const BINNED_ROWS: usize = 66_001;

pub fn add(cases: &mut Cases) {
    let lone = |grid| Model::new(Some(grid), 0);
    let shaped = |dimensions, features, levels| Grid { dimensions, features, levels, ..HASH };
    let mut add = |name: &str, spec: Spec| spec.add_to(cases, &format!("grid/{name}"));

    let hash = Spec::new(lone(HASH), Both);
    add("3d-f2", hash.clone());
    add("3d-f2-outside", hash.clone().points(Outside));
    add("3d-f2-runs", hash.clone().points(Runs));
    add("3d-f2-one-cell", hash.clone().points(OneCell).sizes(Sizes::Only(4099), 1031));
    add("3d-f2-large", hash.points(Runs).sizes(Sizes::Large, 2053));

    let half = Spec::new(lone(shaped(3, 4, 4)).half(), Train).factor(1e-9);
    add("3d-f4-half", half.clone());
    add("3d-f4-half-runs", half.points(Runs));
    // Small levels are summed on the chip: these whole, in slices, and not at all.
    let sliced = Grid { base: 16, growth: 1.5, kind: Kind::Hash(17), ..shaped(3, 2, 4) };
    add("3d-f2-half-slices", Spec::new(lone(sliced).half(), Train).sizes(Sizes::Only(16_411), 1031));
    // Larger ones that cannot be binned are too, while others take atomics, if there are rows enough.
    let overlapped =
        Grid { base: 32, growth: 1.2, kind: Kind::Hash(15), first_prime: 1_958_374_283, ..shaped(3, 2, 6) };
    let overlapped = Spec::new(lone(overlapped).half(), Train);
    add("3d-f2-half-overlapped", overlapped.clone().sizes(Sizes::Only(70_001), 1031));
    add("3d-f2-half-overlapped-few", overlapped.sizes(Sizes::Only(257), 257));
    add("3d-f1-half-table", Spec::new(lone(shaped(3, 1, 5)).half_table(), Both));
    add("3d-f2-half-table-infer", Spec::new(lone(HASH).half_table(), Infer).points(Outside));
    add("3d-f2-some-columns", Spec::new(lone(HASH).outputs(&[(0, 5)]), Both));
    add("3d-f2-second", Spec::new(lone(HASH), Second).points(Runs));

    let smooth = |grid| Grid { blend: Smoothstep, ..grid };
    add("3d-f2-smooth-second", Spec::new(lone(smooth(shaped(3, 2, 3))), Second));
    add(
        "2d-f8-smooth-half-second",
        Spec::new(lone(smooth(Grid { kind: Kind::Hash(6), ..shaped(2, 8, 3) })).half(), Second),
    );
    add(
        "1d-f1-smooth-second",
        Spec::new(lone(smooth(Grid { kind: Kind::Hash(4), ..shaped(1, 1, 6) })), Second).points(Outside),
    );
    // On CUDA, a lookup of this many derivatives is a call.
    add("3d-f8-smooth-second", Spec::new(lone(smooth(shaped(3, 8, 4))), Second).sizes(Sizes::UpTo(257), 67));
    add("3d-f8-nearest-many", Spec::new(lone(Grid { blend: Nearest, growth: 1.2, ..shaped(3, 8, 17) }), Infer));
    add("4d-f2-probe", Spec::new(lone(Grid { first_prime: 1_958_374_283, ..shaped(4, 2, 3) }), Probe));
    add("4d-f1-dense", Spec::new(lone(Grid { kind: Kind::Dense, base: 3, ..shaped(4, 1, 2) }), Train).points(Outside));
    add("2d-f4-dense", Spec::new(lone(Grid { kind: Kind::Dense, ..shaped(2, 4, 3) }), Both).points(Outside));
    add(
        "2d-f2-other-prime",
        Spec::new(lone(Grid { kind: Kind::Hash(5), first_prime: 1_958_374_283, ..shaped(2, 2, 3) }), Train),
    );
    add("3d-f8-nearest", Spec::new(lone(Grid { blend: Nearest, ..shaped(3, 8, 3) }), Both).points(Runs));

    // Levels of 27 entries start on odd halves. The last has more than 2³² vertices.
    let tiled = Grid { kind: Kind::Tiled, base: 3, growth: 9.0, ..shaped(3, 1, 4) };
    add("3d-f1-tiled", Spec::new(lone(tiled).half_table(), Both).points(Outside));
    let periodic = Grid { periodic: true, kind: Kind::Hash(7), ..shaped(2, 2, 4) };
    add("2d-f2-periodic", Spec::new(lone(periodic), Both));
    add("2d-f2-periodic-outside", Spec::new(lone(periodic), Both).points(Outside));

    // An image's grid: so many rows for so few entries that every addition is contended.
    let image = Spec::new(lone(Grid { base: 4, growth: 2.0, kind: Kind::Hash(9), ..shaped(2, 2, 4) }), Train)
        .points(Exact)
        .factor(0.5);
    add("2d-f2-exact", image.clone());
    add("2d-f2-exact-large", image.sizes(Sizes::Large, 1031));

    // Large levels are binned, if there are rows enough. Here a small one comes first, and then two dense ones.
    let binned = |grid, work| Spec::new(lone(grid).half(), work).sizes(Sizes::Only(BINNED_ROWS), 4099);
    let mixed = Grid { base: 12, growth: 1.9, kind: Kind::Hash(19), ..shaped(3, 2, 4) };
    add("binned/3d-f2", binned(mixed, Train).factor(1e-9));
    add("binned/3d-f2-outside", binned(mixed, Train).points(Outside));
    add("binned/3d-f2-one-cell", binned(mixed, Train).points(OneCell));
    add("binned/3d-f2-large", binned(mixed, Train).points(Runs).sizes(Sizes::Large, 4099));
    add("binned/3d-f2-last-too-sparse", binned(Grid { kind: Kind::Hash(20), ..mixed }, Train));
    let fine = |grid| Grid { base: 300, growth: 3.0, kind: Kind::Hash(16), ..grid };
    add("binned/3d-f4-smooth-second", binned(smooth(fine(shaped(3, 4, 2))), Second));
    add("binned/2d-f8-periodic", binned(Grid { periodic: true, ..fine(shaped(2, 8, 2)) }, Train).points(Outside));
    add("binned/4d-f1", binned(fine(shaped(4, 1, 2)), Train));
    add(
        "binned/2d-f2-exact",
        binned(Grid { growth: 2.0, base: 256, ..fine(shaped(2, 2, 2)) }, Train).points(Exact).factor(0.5),
    );
    // Every row keeps its precision, however small it is beside the others, in both kinds of fixed-point sum.
    let line = Grid { base: 2000, growth: 40.0, kind: Kind::Hash(16), ..shaped(1, 2, 2) };
    add("binned/1d-f2-faint", binned(line, Train).octaves(60));

    // The paper's grid, and one whose last level has a resolution of 65,536.
    let paper = Grid { base: 16, growth: 1.381_912_8, kind: Kind::Hash(19), ..shaped(3, 2, 16) };
    add("3d-f2-large-table-second", Spec::new(lone(paper).half_table(), Second).sizes(Sizes::Only(256), 257));
    add("3d-f2-fine", Spec::new(lone(Grid { base: 16, growth: 16.0, ..shaped(3, 2, 4) }), Both));
}
