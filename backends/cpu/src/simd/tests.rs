//! Vector maths against the standard library, on every instruction set that the processor has.

use hashfield_core::kernel::{Binary, Unary};

use super::{Isa, Portable, WIDTH};
use crate::batch::Batch;
use crate::plan::LANES;

/// Where something changes: the ends of ranges, of types and of each function's cases.
const EDGES: [f32; 19] = [
    0.0,
    1e-45,
    f32::MIN_POSITIVE,
    2.980_232_2e-8,
    6.103_515_6e-5,
    0.35,
    0.5,
    1.0,
    87.336_55,
    88.722_84,
    103.972_08,
    8192.0,
    65504.0,
    65520.0,
    16_777_216.0,
    2_147_483_648.0,
    4_294_967_296.0,
    f32::MAX,
    f32::INFINITY,
];

/// The edges with their neighbours, which include NaNs, and words of every magnitude.
fn operands() -> Vec<u32> {
    let edges = EDGES.iter().flat_map(|edge| [-1, 0, 1].map(|step| edge.to_bits().wrapping_add_signed(step)));
    edges.flat_map(|bits| [bits, bits ^ 1 << 31]).chain((0..=u32::MAX).step_by(16_381)).collect()
}

#[derive(Clone, Copy)]
enum Function {
    Unary(Unary),
    Binary(Binary),
}

/// `op` on each pair, for each instruction set.
fn results(op: Function, a: &[u32], b: &[u32]) -> Vec<(&'static str, Vec<u32>)> {
    fn on<I: Isa>(isa: I, op: Function, a: &[u32], b: &[u32]) -> (&'static str, Vec<u32>) {
        let results = a.chunks(LANES).zip(b.chunks(LANES)).flat_map(|(a, b)| {
            let (rows, mut registers) = (a.len(), [[0; LANES]; 3]);
            registers[0][..rows].copy_from_slice(a);
            registers[1][..rows].copy_from_slice(b);
            let mut batch = Batch { isa, registers: &mut registers, rows, first: None };
            match op {
                Function::Unary(op) => batch.unary(op, 2, 0),
                Function::Binary(op) => batch.binary(op, 2, 0, 1),
            }
            registers[2].into_iter().take(rows)
        });
        (I::NAME, results.collect())
    }
    let all = [on(Portable, op, a, b)].into_iter();
    #[cfg(target_arch = "x86_64")]
    let all = all.chain(super::Avx2::detect().map(|isa| on(isa, op, a, b)));
    #[cfg(target_arch = "x86_64")]
    let all = all.chain(super::Avx512::detect().map(|isa| on(isa, op, a, b)));
    all.collect()
}

fn same_real(a: u32, b: u32) -> bool {
    a == b || f32::from_bits(a).is_nan() && f32::from_bits(b).is_nan()
}

#[test]
fn elementary_functions_are_within_three_ulps() {
    let operands = operands();
    // Near a root, the sine is only as good as the reduction of its angle.
    let cases = [
        (Unary::Exp, f64::exp as fn(f64) -> f64, 0.0),
        (Unary::Ln, f64::ln, 0.0),
        (Unary::Tanh, f64::tanh, 0.0),
        (Unary::Sin, f64::sin, 1e-13),
        (Unary::Cos, f64::cos, 1e-13),
    ];
    for (op, exact, per_radian) in cases {
        for (isa, results) in results(Function::Unary(op), &operands, &operands) {
            for (&x, &y) in operands.iter().zip(&results) {
                let (x, y) = (f32::from_bits(x), f32::from_bits(y));
                let exact = exact(x.into());
                let nearest = exact as f32;
                let ulp = f64::from(nearest.abs().next_up() - nearest.abs());
                let tolerance = 3.0 * ulp + per_radian * f64::from(x.abs().min(8192.0));
                let close = nearest.is_finite() && (f64::from(y) - exact).abs() <= tolerance;
                assert!(
                    close || same_real(y.to_bits(), nearest.to_bits()),
                    "{isa}: {op:?}({x:e}) = {y:e}, not {exact:e}"
                );
            }
        }
    }
}

#[test]
fn conversions_are_exact() {
    let operands = [operands(), (0..=0xffff).collect()].concat();
    for op in [Unary::Floor, Unary::ToInt, Unary::ToReal, Unary::FromHalf] {
        for (isa, results) in results(Function::Unary(op), &operands, &operands) {
            for (&x, &y) in operands.iter().zip(&results) {
                let right = if op == Unary::ToInt { y == op.apply(x) } else { same_real(y, op.apply(x)) };
                assert!(right, "{isa}: {op:?}({x:#x}) = {y:#x}, not {:#x}", op.apply(x));
            }
        }
    }
    for &x in &operands {
        assert_eq!(Portable.int(x).to_signed().words()[0], f32::from_bits(x) as i32 as u32, "{x:#x}");
    }
}

#[test]
fn halves_round_to_even() {
    let real = |half: u32| f32::from_bits(Unary::FromHalf.apply(half));
    let ties = (0..0x7c00).map(|half| real(half).midpoint(real(half + 1)).to_bits());
    let mut operands: Vec<_> = ties.flat_map(|tie| [tie - 1, tie, tie + 1]).chain(operands()).collect();
    operands.retain(|&x| !f32::from_bits(x).is_nan());
    let negated: Vec<_> = operands.iter().map(|x| x ^ 1 << 31).collect();
    for (isa, results) in results(Function::Binary(Binary::PackHalves), &operands, &negated) {
        for ((&a, &b), &pair) in operands.iter().zip(&negated).zip(&results) {
            assert_eq!(pair, Binary::PackHalves.apply(a, b), "{isa}: {a:#x}");
        }
    }
    assert!(real(Portable.real(f32::NAN).to_half().words()[0]).is_nan());
}

#[test]
fn extremes_pass_over_nan() {
    let (a, b) = ([f32::NAN, 2.0, -1.0].map(f32::to_bits), [3.0, f32::NAN, 1.0].map(f32::to_bits));
    for (op, expected) in [(Binary::Min, [3.0, 2.0, -1.0]), (Binary::Max, [3.0, 2.0, 1.0])] {
        for (isa, results) in results(Function::Binary(op), &a, &b) {
            assert_eq!(results, expected.map(f32::to_bits), "{isa}: {op:?}");
        }
    }
}

#[test]
fn compressing_keeps_the_order() {
    for mask in 0..=u8::MAX {
        let kept: Vec<_> = (0..WIDTH as u32).filter(|lane| mask >> lane & 1 == 1).collect();
        assert_eq!(Portable.count_from(0).compress(mask).words()[..kept.len()], kept);
    }
}
