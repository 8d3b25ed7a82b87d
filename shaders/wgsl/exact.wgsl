// `add.wgsl` for sums of gradients that do not depend on the order of their terms. `exact` in core/src/kernel/mod.rs
// has their format. Whichever thread makes a word wrap passes the carry on, so the words end as those of the whole sum.

fn add_to_sums(index: u32, value: f32) {
    // The exponent at which a mantissa counts units.
    const WHOLE = 127u + 23u - $FRACTION_BITS;
    let bits = to_bits(value);
    let exponent = (bits >> 23u) & 0xffu;
    if exponent >= 127u + $TERM_BITS {
        atomicOr(&fault[$FAULT], 1u);
        return;
    }
    let negative = bits >= SIGN_BIT;
    let left = max(exponent, WHOLE) - WHOLE;
    let mantissa = ((bits & 0x7fffffu) | 0x800000u) >> min(WHOLE - min(exponent, WHOLE), 31u);
    var term = mantissa << (left % 32u);
    var next = (mantissa >> 1u) >> (31u - left % 32u);
    let sum = params.sums_at + $HEADER_WORDS + (index - params.sums_at) * $WORDS;
    for (var word = left / 32u; word < $WORDS && (term | next) != 0u; word++) {
        let before = atomicAdd(&sums[sum + word], select(term, 0u - term, negative));
        term = next + u32(select(before + term, before, negative) < term);
        next = 0u;
    }
}
