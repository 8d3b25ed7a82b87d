// Sums of gradients that do not depend on the order of their terms. `exact` in core/src/kernel/mod.rs has their format.

#define EXACT

// Adds `value` to the sum of parameter `index`, and says whether it was in range. Whichever thread makes a word wrap
// passes the carry on, so the words end as those of the whole sum.
static __device__ __noinline__ bool add_exactly(u32 *sums, u32 index, float value) {
    constexpr u32 WHOLE = 127 + 23 - EXACT_FRACTION_BITS; // The exponent at which a mantissa counts units.
    const u32 bits = to_bits(value), exponent = bits >> 23 & 0xff;
    if (exponent >= 127 + EXACT_TERM_BITS) return false;
    const bool negative = bits >> 31 != 0;
    const u32 left = max(exponent, WHOLE) - WHOLE, right = min(WHOLE - min(exponent, WHOLE), 31u);
    u64 rest = u64(((bits & 0x7fffffu) | 0x800000u) >> right) << (left % 32);
    u32 *const sum = sums + EXACT_HEADER_WORDS + u64(index) * EXACT_WORDS;
    for (u32 word = left / 32; word < EXACT_WORDS && rest != 0; word++) {
        const u32 term = u32(rest), before = atomicAdd(sum + word, negative ? 0u - term : term);
        const bool carries = negative ? before < term : before + term < term;
        rest = (rest >> 32) + (carries ? 1 : 0);
    }
    return true;
}
