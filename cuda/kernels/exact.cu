// Sums of gradients that do not depend on the order of their terms. `exact` in core/src/kernel/mod.rs has their format.

#define EXACT

// Adds `value` to the sum of parameter `index`, and says whether it was in range. Whichever thread makes the lower
// half wrap passes the carry on, so the halves end as those of the whole sum. Most terms take one atomic.
static __device__ __noinline__ bool add_exactly(u32 *sums, u32 index, float value) {
    constexpr u32 WHOLE = 127 + 23 - EXACT_FRACTION_BITS; // The exponent at which a mantissa counts units.
    const u32 bits = to_bits(value), exponent = bits >> 23 & 0xff;
    if (exponent >= 127 + EXACT_TERM_BITS) return false;
    const bool negative = bits >> 31 != 0;
    const u32 left = max(exponent, WHOLE) - WHOLE, right = min(WHOLE - min(exponent, WHOLE), 31u);
    const u64 mantissa = ((bits & 0x7fffffu) | 0x800000u) >> right;
    const u64 lower = left < 64 ? mantissa << left : 0;
    u64 upper = left < 64 ? mantissa >> 1 >> (63 - left) : mantissa << (left - 64);
    static_assert(EXACT_WORDS == 4);
    u64 *const sum = reinterpret_cast<u64 *>(sums + EXACT_HEADER_WORDS) + 2 * u64(index);
    if (lower != 0) {
        const u64 before = atomicAdd(sum, negative ? 0 - lower : lower);
        upper += negative ? before < lower : before + lower < lower;
    }
    if (upper != 0) atomicAdd(sum + 1, negative ? 0 - upper : upper);
    return true;
}
