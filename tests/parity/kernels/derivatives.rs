//! The tape's rule for each scalar operation, to second order, against finite differences; and trainable scalars.

use hashfield_core::kernel::{Cell, Gradients, Real, Tape};

use super::run;
use crate::harness::{Bench, Cases, Rows, Word};
use crate::support::{Outcome, Rng};

/// Of a central difference in f64: second derivatives come out within 10⁻⁶.
const STEP: f64 = 1e-4;

/// Relative to 1 or to the result: some tens of f32 roundings and approximate functions.
const TOLERANCE: f64 = 2e-5;

type Function = (for<'t> fn(Real<'t>, Real<'t>) -> Real<'t>, fn(f64, f64) -> f64);

const FUNCTIONS: [Function; 9] = [
    (|a, b| (-a + b) * (a - b * b), |a, b| (-a + b) * (a - b * b)),
    (|a, b| (a * b).sqrt() / (a + b), |a, b| (a * b).sqrt() / (a + b)),
    (|a, b| a.powf(b), f64::powf),
    (|a, b| (a * b).sin() + (a - b).cos(), |a, b| (a * b).sin() + (a - b).cos()),
    (|a, b| (a - b).tanh(), |a, b| (a - b).tanh()),
    (|a, b| (a - b).abs() * a + (a - b).floor(), |a, b| (a - b).abs() * a + (a - b).floor()),
    (|a, b| a.min(b) * a.max(b).exp(), |a, b| a.min(b) * a.max(b).exp()),
    (|a, b| a.lt(b).select(a * a * b, b / a), |a, b| if a < b { a * a * b } else { b / a }),
    (|a, b| (a - 1.0).atan2(b), |a, b| (a - 1.0).atan2(b)),
];

pub fn add(cases: &mut Cases) {
    cases.add("scalar/derivatives", derivatives);
    cases.add("scalar/parameters", parameters);
}

/// For each function, its derivatives along `a`, `b`, `a` twice, and `a` then `b`.
fn derivatives(bench: &Bench) -> Outcome {
    let tape = Tape::new();
    let [a, b] = tape.row(tape.slot("points", 2)).reals(0);
    let gradient = |y| tape.gradient(&[(y, tape.real(1.0))], &[a, b]);
    let results = FUNCTIONS.iter().flat_map(|(record, _)| {
        let first = gradient(record(a, b));
        [gradient(first[0]), first].into_iter().rev().flatten()
    });
    let stride = 4 * FUNCTIONS.len();
    tape.row(tape.slot("results", stride as u32)).set_reals(0, &results.collect::<Vec<_>>());

    let rng = &mut Rng::new(3);
    let points = (0..200).map(|_| [(); 2].map(|()| rng.uniform(0.5, 1.4)));
    let points: Vec<_> = points.filter(|[a, b]| (a - b).abs() > 0.01).collect();
    let rows = Rows::fixed(points.len());
    let slots = [("points", bytemuck::cast_slice(&points)), ("results", &rows.poison(stride)[..])];
    let [_, results] = run(bench, &tape.finish("derivatives")?, rows, slots)?;
    let expected = points.iter().flat_map(|point| {
        let [a, b] = point.map(f64::from);
        FUNCTIONS.iter().flat_map(move |&(_, f)| {
            let along_a = |a, b| slope(|a| f(a, b), a);
            [along_a(a, b), slope(|b| f(a, b), b), slope(|a| along_a(a, b), a), slope(|b| along_a(a, b), b)]
        })
    });
    bench.expect(&results, expected.map(|value| Word::real(value, TOLERANCE * value.abs().max(1.0))))
}

fn slope(f: impl Fn(f64) -> f64, x: f64) -> f64 {
    (f(x + STEP) - f(x - STEP)) / (2.0 * STEP)
}

/// `y = p · x² + q · x.detach() · q`, on integers so that sums are exact.
fn parameters(bench: &Bench) -> Outcome {
    let tape = Tape::new();
    let x = tape.row(tape.slot("x", 1)).real(0);
    let [p, q] = [1, 3].map(|offset| tape.parameter(tape.slot("parameters", 1), offset));
    let cell = |column| Cell { slot: tape.slot("state", 1), column };
    let gradients = Gradients { sums: tape.slot("sums", 1), factor: cell(0), fault: cell(1) };
    let d_x = tape.backward(&[(p * x * x + q * x.detach() * q, tape.real(1.0))], &[x], gradients);
    tape.row(tape.slot("d_x", 1)).set_reals(0, &d_x);
    let kernel = tape.finish("parameters")?;
    let launch = |rows: Rows, pool: &[f32]| {
        let [parameters, sums] = [[9.0, 3.0, 9.0, 5.0f32], [1.0; 4]].map(|reals| reals.map(f32::to_bits));
        let (x, state) = (rows.cycle(1, pool), [0.5f32.to_bits(), 6]);
        run(
            bench,
            &kernel,
            rows,
            [("x", &x), ("parameters", &parameters), ("d_x", &rows.poison(1)), ("sums", &sums), ("state", &state)],
        )
    };
    let pool = [2.0, -1.0, 0.0, 4.0, -3.0];
    bench.each(&Rows::all(), |rows| {
        let [_, _, d_x, sums, state] = launch(rows, &pool)?;
        let x = || pool.into_iter().cycle().take(rows.live).map(f64::from);
        let d_parameters = [0.0, x().map(|x| x * x).sum(), 0.0, x().map(|x| 10.0 * x).sum()];
        bench.expect(&d_x, x().map(|x| Word::real(6.0 * x, 0.0)))?;
        bench.expect(&sums, d_parameters.map(|sum: f64| Word::real(1.0 + 0.5 * sum, 0.0)))?;
        bench.expect(&state, [])
    })?;
    let [.., state] = launch(Rows::fixed(3), &[1.0, 1.0, f32::NAN])?;
    bench.expect_at(&state, [(1, Word::Bits(7))].into_iter())
}
