//! The highest derivative that a grid has.

use hashfield_core::kernel::Tape;

use super::{HASH, Model};
use crate::harness::{Cases, Rows, Word};
use crate::kernels::run;
use crate::reference::grid::{Blend, Grid, Kind};

/// Within a cell, a smoothstep's third derivative is `−12 · scale³` times the step between its vertices.
pub fn add(cases: &mut Cases) {
    cases.add("grid/1d-third-order", |bench| {
        let line = Grid { dimensions: 1, features: 1, levels: 1, kind: Kind::Dense, blend: Blend::Smoothstep, ..HASH };
        let (model, tape) = (Model::new(Some(line), 0), Tape::new());
        let x = tape.row(tape.slot("x", 1)).real(0);
        let y = model.record(&tape, &[x])?[0];
        let third = (0..3).fold(y, |y, _| tape.gradient(&[(y, tape.real(1.0))], &[x])[0]);
        tape.row(tape.slot("third", 1)).set_real(0, third);

        let table = [1.0, 4.0, 2.0, 2.0, 7.0, 0.0, 0.0, 0.0f32];
        let parameters = [&vec![0; model.network.table][..], &table.map(f32::to_bits)].concat();
        let (rows, middles) = (Rows::fixed(4), [0.0, 0.25, 0.5, 0.75f32].map(f32::to_bits));
        let slots = [("x", &middles[..]), ("parameters", &parameters), ("third", &rows.poison(1))];
        let [.., third] = run(bench, &tape.finish("third")?, rows, slots)?;
        let factor = -12.0 * line.finest_scale().powi(3);
        bench.expect(&third, (0..4).map(|cell| Word::real((factor * (table[cell + 1] - table[cell])).into(), 0.0)))
    });
}
