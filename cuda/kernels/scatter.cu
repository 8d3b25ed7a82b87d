// The transpose of a grid lookup: each corner's gradient gains its weight times the features' gradient.
//
// This is the largest cost of training, and it runs as launches of its own, a level at a time, so that the level's
// gradients stay in cache. The row kernel leaves D scratch columns of positions, then F words a row for each level and
// derivative.

template <class G, int N> struct Scatter {
    u32 *spilled;
    u32 capacity, count;
    u32 offset;
    u32 derivatives[N];
    Gradients &gradients;

    // A row's position, and the gradients of V of its features on one level.
    template <int V> struct Row {
        float position[G::D];
        Words<V> slopes[N];
    };

    // A row past the count is zero.
    template <int V> METHOD Row<V> fetch(u32 index, u32 row, u32 feature) const {
        Row<V> fetched = {};
        if (row >= count) return fetched;
        UNROLL for (int axis = 0; axis < G::D; axis++) fetched.position[axis] = from_bits(*scratch_at(spilled, axis, row));
        UNROLL for (int n = 0; n < N; n++) {
            fetched.slopes[n] = load<V>(scratch_at(spilled, G::D + (index * N + n) * G::F, row, G::F) + feature);
        }
        return fetched;
    }

    // A row's cell, and what it adds to the corners `first`, `first + STRIDE`, and so on.
    template <int STRIDE, int C, int V> METHOD Cell<G> terms(const Level &level, const Row<V> &row, u32 first, float (&sums)[C][V]) const {
        const auto cell = locate<G>(level, row.position);
        UNROLL for (int n = 0; n < N; n++) {
            UNROLL for (int c = 0; c < C; c++) {
                const float w = weight(level, cell, derivatives[n], c * STRIDE | first);
                UNROLL for (int v = 0; v < V; v++) sums[c][v] = fmaf(w, from_bits(row.slopes[n].at[v]), n == 0 ? -0.0f : sums[c][v]);
            }
        }
        return cell;
    }
};

// Sums the terms of consecutive rows in one cell, as samples along a ray are, into the first of them, and says whether
// this lane's row is such a first. A row has LANES lanes. All lanes take part.
template <int LANES, class G, int C, int V> DEVICE bool merge_runs(const Cell<G> &cell, float (&terms)[C][V]) {
    bool leads = lane() < LANES;
    UNROLL for (int axis = 0; axis < G::D; axis++) leads |= __shfl_up_sync(ALL_LANES, cell.lower[axis], LANES) != cell.lower[axis];
    const u32 later_leaders = __ballot_sync(ALL_LANES, leads) & ~1u << (lane() | (LANES - 1));
    const u32 end = later_leaders ? __ffs(later_leaders) - 1 : WARP;
    for (u32 distance = LANES; __any_sync(ALL_LANES, lane() + distance < end); distance *= 2) {
        UNROLL for (int c = 0; c < C; c++) {
            UNROLL for (int v = 0; v < V; v++) {
                const float later = __shfl_down_sync(ALL_LANES, terms[c][v], distance);
                if (lane() + distance < end) terms[c][v] += later;
            }
        }
    }
    return leads;
}

// Scatters level `index` with global atomics. These cost per memory sector, so neighbouring lanes take the two corners
// along x, and V features each: all of a row's lanes then usually meet in one sector.
template <int V, class G, int N> DEVICE void scatter_direct(const Scatter<G, N> &scatter, const Level *levels, u32 index) {
    constexpr int SIDES = CORNERS<G> > 1 ? 2 : 1, LANES = SIDES * G::F / V, C = CORNERS<G> / SIDES;
    const Level level = levels[index];
    const u32 feature = lane() % (G::F / V) * V, side = lane() / (G::F / V) % SIDES, rows = blockDim.x / LANES;
    for (u32 first = blockIdx.x * rows; first < scatter.count; first += gridDim.x * rows) {
        float terms[C][V];
        const auto row = scatter.template fetch<V>(index, first + threadIdx.x / LANES, feature);
        const auto cell = scatter.template terms<SIDES>(level, row, side, terms);
        if (!merge_runs<LANES>(cell, terms)) continue;
        UNROLL for (int c = 0; c < C; c++) {
            const u32 at = level.first + entry(level, cell, c * SIDES | side);
            scatter.gradients.add_nonzero(scatter.offset + at * G::F + feature, terms[c]);
        }
    }
}

// The bits of a real without its sign, which order as magnitudes do. A NaN's are the largest.
DEVICE u32 magnitude(float x) { return to_bits(x) & 0x7fffffff; }

// The scale of sums in shared memory, where only integer atomics are fast.
//
// Nothing is lost to fixed point. The unit is 2^-28 of the largest term in a sample of the rows. A row that is too
// large, or too small to keep its precision, goes to the table directly, and so does the carry of a sum that wraps.
// Integers add up to the same in any order, carries included.
struct Fixed {
    // Doubles a float, when added to its bits.
    static constexpr u32 DOUBLE = 1 << 23;
    u32 exponent;

    // From the largest term's magnitude. The bounds keep the unit normal, and a carry within exact.cu's range.
    METHOD explicit Fixed(u32 largest) : exponent(min(max(largest / DOUBLE, 32u), 160u)) {}

    METHOD float unit() const { return from_bits((exponent - 27) * DOUBLE); }
    METHOD float per_unit() const { return from_bits((254 + 27 - exponent) * DOUBLE); }

    // Whether a magnitude is at least 2^low units and less than 2^high.
    METHOD bool is_within(u32 magnitude, u32 low, u32 high) const { return magnitude - (exponent - 27 + low) * DOUBLE < (high - low) * DOUBLE; }

    // Negative if adding `term` to `before` wraps.
    DEVICE int wraps(int before, int term) {
        const int after = u32(before) + u32(term);
        return (before ^ after) & (term ^ after);
    }

    // What a sum has lost if `term` made it wrap.
    METHOD float carry(int term) const { return (term < 0 ? -0x1p32f : 0x1p32f) * unit(); }
};

// Scatters the small levels, whose entries many rows hit. Block (x, y) owns the x-th feature, counting through the
// levels, for the y-th share of the rows. It sums in shared memory, where a row keeps 14 bits, and adds to the table
// once. Rows in one cell would queue for its words, so coherent kernels do without this.
template <class G, int N> DEVICE void scatter_privatised(const Scatter<G, N> &scatter, const Level *levels) {
    constexpr int C = CORNERS<G>;
    const u32 feature = blockIdx.x % G::F, first_row = blockIdx.y * blockDim.x;
    if (first_row >= scatter.count) return;
    const u32 index = blockIdx.x / G::F, entries = levels[index].entries;
    const u32 offset = scatter.offset + levels[index].first * G::F + feature;
    const auto largest_of = [](const float(&terms)[C][1]) {
        u32 bits = 0;
        UNROLL for (int corner = 0; corner < C; corner++) bits = max(bits, magnitude(terms[corner][0]));
        return bits;
    };

    __shared__ u32 largest[WARP];
    int *sums = reinterpret_cast<int *>(dynamic_shared);
    float terms[C][1];
    // A block has too few warps to hide a load, so each row is fetched a turn ahead.
    auto next = scatter.template fetch<1>(index, first_row + threadIdx.x, feature);
    scatter.template terms<1>(levels[index], next, 0, terms);
    const u32 of_warp = warp_max(largest_of(terms));
    if (lane() == 0) largest[warp()] = of_warp;
    for (u32 i = threadIdx.x; i < entries; i += blockDim.x) sums[i] = 0;
    __syncthreads();
    const Fixed fixed(warp_max(largest[lane() % (blockDim.x / WARP)]));

    specialise(levels[index], [&](const Level &level) {
        for (u32 first = first_row; first < scatter.count; first += gridDim.y * blockDim.x) {
            const auto cell = scatter.template terms<1>(level, next, 0, terms);
            next = scatter.template fetch<1>(index, first + gridDim.y * blockDim.x + threadIdx.x, feature);
            const bool fits = fixed.is_within(largest_of(terms), 14, 31);
            float rest[C];
            bool has_rest = !fits;
            UNROLL for (int corner = 0; corner < C; corner++) {
                const u32 at = entry(level, cell, corner);
                const int term = __float2int_rn(terms[corner][0] * fixed.per_unit());
                const bool wrapped = Fixed::wraps(fits ? atomicAdd(sums + at, term) : 0, term) < 0;
                rest[corner] = !fits ? terms[corner][0] : wrapped ? fixed.carry(term) : 0.0f;
                has_rest |= wrapped;
            }
            if (!has_rest) continue;
            UNROLL for (int corner = 0; corner < C; corner++) {
                const u32 at = entry(level, cell, corner);
                scatter.gradients.add_nonzero(offset + at * G::F, {rest[corner]});
            }
        }
    });
    __syncthreads();
    for (u32 i = threadIdx.x; i < entries; i += blockDim.x) scatter.gradients.add_nonzero(offset + i * G::F, {sums[i] * fixed.unit()});
}
