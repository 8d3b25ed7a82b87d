// The parameters of a compact model, for function.cu: networks in f16, and grids as runs of codes.
// hashfield's docs/export.md has their format. The calling thread works alone, and decodes only what it reads.

struct Half {
    unsigned short bits;

    METHOD explicit operator float() const { return from_half(bits); }
};

struct Run {
    const u32 *words;
    u32 bits;
    float low, increment;
};

// 32 codes fill `bits` words exactly, so no product overflows.
DEVICE float decode(const Run &run, u32 index) {
    const u32 bit = index % 32 * run.bits, word = index / 32 * run.bits + bit / 32;
    const u32 code = __funnelshift_r(run.words[word], run.words[word + 1], bit);
    return run.low + run.increment * float(code & ((1u << run.bits) - 1));
}

template <class G> DEVICE Features<G, 1> gather(const Alone<G> &place, const Run &run, const Level &level) {
    const auto cell = locate<G>(level, place.position);
    Features<G, 1> sums = {};
    UNROLL for (u32 corner = 0; corner < CORNERS<G>; corner++) {
        const float w = weight(level, cell, 0, corner);
        UNROLL for (int f = 0; f < G::F; f++) sums.at[0][f] += w * decode(run, entry(level, cell, corner) * G::F + f);
    }
    return sums;
}
