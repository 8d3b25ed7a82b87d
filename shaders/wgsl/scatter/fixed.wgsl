// Sums in workgroup memory, which has only integer atomics.
//
// Nothing is lost to fixed point. The unit is 2⁻²⁸ of the largest term in a sample of the rows. A row that is too
// large, or too small to keep its precision, goes to the table directly, and so does the carry of a sum that wraps.
// Integers add up to the same in any order, carries included.

// Doubles a real, when added to its bits.
const DOUBLE = 1u << 23u;

// The exponent of the largest term, from its bits. The bounds keep the unit normal, and a carry within `exact.wgsl`'s
// range.
fn fixed_exponent(largest: u32) -> u32 {
    return clamp(largest / DOUBLE, 32u, 160u);
}

fn fixed_unit(exponent: u32) -> f32 { return from_bits((exponent - 27u) * DOUBLE); }
fn per_fixed_unit(exponent: u32) -> f32 { return from_bits((254u + 27u - exponent) * DOUBLE); }

// Whether a magnitude, given as bits, is at least 2^`low` units and less than 2^`high`.
fn is_within(magnitude: u32, exponent: u32, low: u32, high: u32) -> bool {
    return magnitude - (exponent - 27u + low) * DOUBLE < (high - low) * DOUBLE;
}

fn to_fixed(units: f32) -> u32 {
    return bitcast<u32>(i32(units + with_sign_of(0.5, units)));
}

// `SIGN_BIT` if adding `term` to `before` wraps, else zero.
fn wraps(before: u32, term: u32) -> u32 {
    return (before ^ (before + term)) & (term ^ (before + term)) & SIGN_BIT;
}

// What a sum has lost if a term with this sign made it wrap.
fn carry(exponent: u32, sign: f32) -> f32 {
    return with_sign_of(4294967296.0 * fixed_unit(exponent), sign);
}
