//! Every unary and binary operation, on ordinary values and at the edges.

use std::f64::consts::PI;

use hashfield_core::kernel::{Flag, Int, Real, Tape};

use super::run;
use crate::harness::{Bench, Cases, Rows, Word};
use crate::support::{Outcome, Rng};

/// The most by which neighbouring f32s differ, relatively.
const ULP: f64 = f32::EPSILON as f64;

/// The absolute error that `Unary` and `Binary` allow a GPU's logarithms, sines and angles.
const FUNCTION_ERROR: f64 = 1.0 / (1 << 20) as f64;

/// Zeros, ties and the limits of u32, f16, `exp` and f32. None is subnormal, since GPUs may flush those.
#[rustfmt::skip]
const REALS: [f32; 33] = [
    0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, -2.5, 0.999_999_94, 3.0, 20.0, -50.0, 88.0, 89.5, -110.0,
    1.000_488_3, 1.001_464_8, 6e-5, 1e-7, 65_504.0, 65_519.0, 65_520.0, -1e5,
    8_388_607.5, 2_147_483_648.0, 4_294_967_040.0, 4_294_967_296.0, 1e-30, 1e30, -1e30,
    f32::INFINITY, f32::NEG_INFINITY, f32::NAN,
];

/// Limits of shifts and conversions; and as reals or halves, subnormals, infinities and NaNs.
#[rustfmt::skip]
const INTS: [u32; 20] = [
    0, 1, 2, 31, 32, 33, 0x3ff, 0x7bff, 0x7c00, 0xfc00, 0x7e01, 0x1_8000, (1 << 24) + 1, (1 << 24) + 3,
    0x7f7f_ffff, 0x7f80_0000, 0x7fff_ffff, 0x8000_0000, 0xffc0_0001, u32::MAX,
];

/// A name, how a tape records it, and what it should give.
type RealCase = (&'static str, for<'t> fn(Real<'t>, Real<'t>) -> Int<'t>, fn(f64, f64) -> Word);
type IntCase = (&'static str, for<'t> fn(Int<'t>, Int<'t>) -> Int<'t>, fn(u64, u64) -> Word);

#[rustfmt::skip]
const OF_REALS: [RealCase; 23] = [
    ("neg", |a, _| (-a).to_bits(), |a, _| ulps(-a, 0.0)),
    ("abs", |a, _| a.abs().to_bits(), |a, _| ulps(a.abs(), 0.0)),
    ("floor", |a, _| a.floor().to_bits(), |a, _| ulps(a.floor(), 0.0)),
    ("sqrt", |a, _| a.sqrt().to_bits(), |a, _| ulps(a.sqrt(), 3.0)),
    // The argument is scaled to base 2 first, and that product is rounded.
    ("exp", |a, _| a.exp().to_bits(), |a, _| ulps(a.exp(), 3.0 + 2.0 * a.abs().min(100.0))),
    ("ln", |a, _| a.ln().to_bits(), |a, _| within(a.ln(), FUNCTION_ERROR + 3.0 * ULP * a.ln().abs())),
    ("sin", |a, _| a.sin().to_bits(), |a, _| wave(a, a.sin())),
    ("cos", |a, _| a.cos().to_bits(), |a, _| wave(a, a.cos())),
    ("tanh", |a, _| a.tanh().to_bits(), |a, _| within(a.tanh(), FUNCTION_ERROR)),
    ("is_finite", |a, _| a.is_finite().to_int(), |a, _| Word::Bits(a.is_finite().into())),
    ("to_int", |a, _| a.to_int(), |a, _| Word::Bits(a as u32)),
    ("add", |a, b| (a + b).to_bits(), |a, b| ulps(a + b, 0.5)),
    ("sub", |a, b| (a - b).to_bits(), |a, b| ulps(a - b, 0.5)),
    ("mul", |a, b| (a * b).to_bits(), |a, b| ulps(a * b, 0.5)),
    ("div", |a, b| (a / b).to_bits(), |a, b| ulps(a / b, 3.0)),
    ("min", |a, b| a.min(b).to_bits(), |a, b| ordered(a, b, ulps(a.min(b), 0.0))),
    ("max", |a, b| a.max(b).to_bits(), |a, b| ordered(a, b, ulps(a.max(b), 0.0))),
    ("atan2", |a, b| a.atan2(b).to_bits(), angle),
    ("less", |a, b| a.lt(b).to_int(), |a, b| ordered(a, b, Word::Bits((a < b).into()))),
    ("less_equal", |a, b| a.le(b).to_int(), |a, b| ordered(a, b, Word::Bits((a <= b).into()))),
    ("pack_halves", |a, b| a.pack_halves(b), |a, b| ordered(a, b, Word::Bits(to_half(a) | to_half(b) << 16))),
    ("a NaN as a half", |a, b| a.pack_halves(b).low_half().is_finite().to_int(), |a, _| Word::Bits((a.abs() < 65_520.0).into())),
    ("select", |a, b| a.is_finite().select(a, b).to_bits(), |a, b| ulps(if a.is_finite() { a } else { b }, 0.0)),
];

#[rustfmt::skip]
const OF_INTS: [IntCase; 22] = [
    ("add", |a, b| a + b, |a, b| low(a + b)),
    ("sub", |a, b| a - b, |a, b| low((1 << 32) + a - b)),
    ("mul", |a, b| a * b, |a, b| low(a * b)),
    ("div", |a, b| a / b, |a, b| low(a.checked_div(b).unwrap_or(a))),
    ("rem", |a, b| a % b, |a, b| low(a.checked_rem(b).unwrap_or(a))),
    ("min", |a, b| a.min(b), |a, b| low(a.min(b))),
    ("max", |a, b| a.max(b), |a, b| low(a.max(b))),
    ("less", |a, b| a.lt(b).to_int(), |a, b| low((a < b).into())),
    ("equal", |a, b| a.equals(b).to_int(), |a, b| low((a == b).into())),
    ("and", |a, b| a & b, |a, b| low(a & b)),
    ("or", |a, b| a | b, |a, b| low(a | b)),
    ("xor", |a, b| a ^ b, |a, b| low(a ^ b)),
    ("shift_left", |a, b| a << b, |a, b| low(a << (b % 32))),
    ("shift_right", |a, b| a >> b, |a, b| low(a >> (b % 32))),
    ("not", |a, _| (!odd(a)).to_int(), |a, _| low(1 - a % 2)),
    ("both", |a, b| (odd(a) & odd(b)).to_int(), |a, b| low(a & b & 1)),
    ("either", |a, b| (odd(a) | odd(b)).to_int(), |a, b| low((a | b) & 1)),
    ("select", |a, b| odd(b).select_int(a, b), |a, b| low(if b % 2 == 1 { a } else { b })),
    ("to_real", |a, _| a.to_real().to_bits(), |a, _| ulps(a as f64, 0.5)),
    ("from_bits", |a, _| a.as_real_bits().to_bits(), |a, _| if is_nan(a) { Word::Nan } else { low(a) }),
    ("is_finite", |a, _| a.as_real_bits().is_finite().to_int(), |a, _| low((a >> 23 & 255 != 255).into())),
    ("from_half", |a, _| a.low_half().to_bits(), |a, _| ulps(from_half(a as u32), 0.0)),
];

pub fn add(cases: &mut Cases) {
    cases.add("scalar/reals", |bench| {
        let rng = &mut Rng::new(1);
        let mut pairs = all_pairs(&REALS.map(f32::to_bits));
        pairs.extend((0..2000).map(|_| [(); 2].map(|()| (rng.normal() * rng.uniform(-4.0, 3.0).exp()).to_bits())));
        let tape = Tape::new();
        let [a, b] = tape.row(tape.slot("operands", 2)).reals(0);
        let real = |bits| f64::from(f32::from_bits(bits));
        let results = OF_REALS.map(|(name, record, _)| (name, record(a, b)));
        check(bench, &tape, &results, &pairs, |case, [a, b]| OF_REALS[case].2(real(a), real(b)))
    });
    cases.add("scalar/integers", |bench| {
        let rng = &mut Rng::new(2);
        let mut pairs = all_pairs(&INTS);
        pairs.extend((0..2000).map(|_| [(); 2].map(|()| rng.bits() >> rng.below(32))));
        let tape = Tape::new();
        let [a, b] = [0, 1].map(|column| tape.row(tape.slot("operands", 2)).int(column));
        let results = OF_INTS.map(|(name, record, _)| (name, record(a, b)));
        check(bench, &tape, &results, &pairs, |case, [a, b]| OF_INTS[case].2(a.into(), b.into()))
    });
    cases.add("scalar/constants", constants);
}

/// Each constant must survive being printed, and a compiler that folds it must not refuse the kernel.
fn constants(bench: &Bench) -> Outcome {
    let constants = [&REALS[..], &[f32::MAX, f32::MIN, f32::MIN_POSITIVE, 0.1]].concat();
    let tape = Tape::new();
    let operands = tape.row(tape.slot("operands", 2));
    let (x, n) = (operands.real(0), operands.int(1));
    let reals = constants.iter().flat_map(|&c| [("itself", tape.real(c).to_bits()), ("a product", (x * c).to_bits())]);
    let ints = [
        ("n / 0", n / 0),
        ("n << 33", n << 33),
        ("n - 9", n - 9),
        ("n * max", n * u32::MAX),
        ("x / 0", (x / 0.0).to_bits()),
    ];
    let results: Vec<_> = ints.into_iter().chain(reals).collect();
    let of_ints = [7, 14, u32::MAX - 1, u32::MAX - 6, f32::NEG_INFINITY.to_bits()];
    check(bench, &tape, &results, &[[(-2.0f32).to_bits(), 7]], |case, _| match case.checked_sub(of_ints.len()) {
        None => Word::Bits(of_ints[case]),
        Some(case) => ulps(f64::from(constants[case / 2]) * [1.0, -2.0][case % 2], 0.0),
    })
}

/// Runs the tape's `results` on `pairs` of operands, and reports all that are wrong at once.
fn check(
    bench: &Bench,
    tape: &Tape,
    results: &[(&str, Int)],
    pairs: &[[u32; 2]],
    expected: impl Fn(usize, [u32; 2]) -> Word,
) -> Outcome {
    let row = tape.row(tape.slot("results", results.len() as u32));
    (0..).zip(results).for_each(|(column, &(_, result))| row.set_int(column, result));
    let rows = Rows::fixed(pairs.len());
    let slots = [("operands", pairs.as_flattened()), ("results", &rows.poison(results.len()))];
    let [_, buffer] = run(bench, &tape.finish("scalars")?, rows, slots)?;
    let actual = bench.read(&buffer)?;
    let mut faults = String::new();
    for (case, (name, _)) in results.iter().enumerate() {
        let answers = pairs.iter().zip(actual[case..].iter().step_by(results.len()));
        let passes = |pair, bits| expected(case, pair).error(bits) <= 1.0;
        for (&pair, &bits) in answers.filter(|&(&pair, &bits)| !passes(pair, bits)).take(4) {
            let [a, b, result] = [pair[0], pair[1], bits].map(Word::Bits);
            faults += &format!("\n{name} of {a} and {b} is {result} and not {}", expected(case, pair));
        }
    }
    if !faults.is_empty() {
        return Err(faults.into());
    }
    let expected = &expected;
    bench.expect(&buffer, pairs.iter().flat_map(|&pair| (0..results.len()).map(move |case| expected(case, pair))))
}

fn all_pairs(values: &[u32]) -> Vec<[u32; 2]> {
    values.iter().flat_map(|&a| values.iter().map(move |&b| [a, b])).collect()
}

fn odd(a: Int<'_>) -> Flag<'_> {
    (a & 1).equals(1)
}

fn is_nan(bits: u64) -> bool {
    bits & 0x7fff_ffff > 0x7f80_0000
}

fn low(bits: u64) -> Word {
    Word::Bits(bits as u32)
}

fn ulps(value: f64, ulps: f64) -> Word {
    within(value, ulps * ULP * value.abs())
}

/// `value` as an f32, which may overflow or be flushed to zero.
fn within(value: f64, tolerance: f64) -> Word {
    match value as f32 {
        single if single.is_nan() => Word::Nan,
        single if single.is_infinite() => Word::real(single.into(), 0.0),
        _ => Word::real(value, tolerance.max(f32::MIN_POSITIVE.into())),
    }
}

/// Beyond one turn, the argument's own rounding adds to the error.
fn wave(argument: f64, value: f64) -> Word {
    match argument.abs() {
        turns if turns > 1000.0 && turns.is_finite() => Word::Any,
        turns => within(value, FUNCTION_ERROR * (turns / PI).max(1.0)),
    }
}

fn ordered(a: f64, b: f64, word: Word) -> Word {
    if a.is_nan() || b.is_nan() { Word::Any } else { word }
}

/// Left open where the sign of a zero decides it, or an operand is not finite.
fn angle(y: f64, x: f64) -> Word {
    let signed_zero = y == 0.0 && (y.is_sign_negative() || x == 0.0 && x.is_sign_negative());
    if signed_zero || !(y + x).is_finite() {
        return Word::Any;
    }
    within(y.atan2(x), FUNCTION_ERROR)
}

/// The f16 in the low half.
fn from_half(bits: u32) -> f64 {
    let (sign, exponent, fraction) = (bits >> 15 & 1, bits >> 10 & 31, f64::from(bits & 1023));
    let magnitude = match exponent {
        0 => fraction * 2f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        _ => (1024.0 + fraction) * 2f64.powi(exponent as i32 - 25),
    };
    if sign == 1 { -magnitude } else { magnitude }
}

/// The nearest f16, and at a tie the even one.
fn to_half(value: f64) -> u32 {
    let magnitude = value.abs().min(65_536.0);
    let exponent = magnitude.log2().floor().max(-14.0);
    let steps = (magnitude / (exponent - 10.0).exp2()).round_ties_even();
    (u32::from(value.is_sign_negative()) << 15) + (((exponent + 14.0) as u32) << 10) + steps as u32
}
