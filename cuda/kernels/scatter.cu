// The transpose of a grid lookup: each corner's gradient gains its weight times the features' gradient.
//
// This is the largest cost of training, and it runs as launches of its own, a level at a time, so that the level's
// gradients stay in cache. The row kernel leaves D planes of positions, then F words a row for each level and
// derivative.

template <class G, int N> struct Scatter {
    u32 *planes;
    u32 capacity, count;
    u32 offset;
    u32 derivatives[N];
    Gradients &gradients;

    // A row's cell, and what V of its features, from `feature` on, add to the corners `first`, `first + STRIDE`, ...
    // A row past the count adds zeros.
    template <int STRIDE, int C, int V>
    METHOD Cell<G> terms(const Level &level, u32 index, u32 row, u32 first, u32 feature, float (&sums)[C][V]) const {
        const bool alive = row < count;
        float position[G::D];
        UNROLL for (int axis = 0; axis < G::D; axis++) position[axis] = alive ? from_bits(plane(planes, capacity, axis)[row]) : 0.0f;
        const auto cell = locate<G>(level, position);
        UNROLL for (int n = 0; n < N; n++) {
            const u32 *from = plane(planes, capacity, G::D + (index * N + n) * G::F) + u64(row) * G::F + feature;
            const auto words = alive ? load<V>(from) : Words<V>{};
            UNROLL for (int c = 0; c < C; c++) {
                const float w = weight(level, cell, derivatives[n], c * STRIDE | first);
                UNROLL for (int v = 0; v < V; v++) sums[c][v] = fmaf(w, from_bits(words.at[v]), n == 0 ? 0.0f : sums[c][v]);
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
        const auto cell = scatter.template terms<SIDES>(level, index, first + threadIdx.x / LANES, side, feature, terms);
        if (!merge_runs<LANES>(cell, terms)) continue;
        UNROLL for (int c = 0; c < C; c++) {
            const u32 at = level.first + entry(level, cell, c * SIDES | side);
            scatter.gradients.add_nonzero(scatter.offset + at * G::F + feature, terms[c]);
        }
    }
}

// Adds to V neighbours in shared memory, where a float atomic is a compare-and-swap loop: two floats share one.
template <int V> DEVICE void add_shared(float *to, const float (&terms)[V]) {
    if constexpr (V == 1) {
        atomicAdd(to, terms[0]);
    } else {
        UNROLL for (int v = 0; v < V; v += 2) {
#ifdef PLAIN_SHARED
            atomicAdd(to + v, terms[v]);
            atomicAdd(to + v + 1, terms[v + 1]);
#else
            u64 *pair = reinterpret_cast<u64 *>(to + v);
            u64 seen = 0, expected;
            seen = *(volatile u64 *)pair;
            do {
                expected = seen;
                const u32 low = to_bits(from_bits(expected) + terms[v]), high = to_bits(from_bits(expected >> 32) + terms[v + 1]);
                seen = atomicCAS(pair, expected, u64(high) << 32 | low);
            } while (seen != expected);
#endif
        }
    }
}

// Scatters the small levels, whose entries many rows hit. Block (x, y) owns the x-th slice of SLICE entries, counting
// through the levels, for the y-th share of the rows: it sums in shared memory, and adds the slice to the table once.
template <u32 SLICE, class G, int N> DEVICE void scatter_owned(const Scatter<G, N> &scatter, const Level *levels) {
    u32 index = 0, start = blockIdx.x * SLICE;
    for (; start >= levels[index].entries; index++) start -= (levels[index].entries + SLICE - 1) / SLICE * SLICE;
    const Level level = levels[index];
    const u32 entries = min(SLICE, level.entries - start);
    float *slice = reinterpret_cast<float *>(dynamic_shared);
    for (u32 i = threadIdx.x; i < entries * G::F; i += blockDim.x) slice[i] = 0.0f;
    __syncthreads();

    for (u32 first = blockIdx.y * blockDim.x; first < scatter.count; first += gridDim.y * blockDim.x) {
        float terms[CORNERS<G>][G::F];
        const auto cell = scatter.template terms<1>(level, index, first + threadIdx.x, 0, 0, terms);
        if (!merge_runs<1>(cell, terms)) continue;
        UNROLL for (int corner = 0; corner < CORNERS<G>; corner++) {
            const u32 at = entry(level, cell, corner) - start;
            if (at < entries) add_shared(slice + at * G::F, terms[corner]);
        }
    }
    __syncthreads();

    constexpr int V = G::F < 4 ? G::F : 4;
    for (u32 i = threadIdx.x * V; i < entries * G::F; i += blockDim.x * V) {
        float sums[V];
        UNROLL for (int v = 0; v < V; v++) sums[v] = slice[i + v];
        scatter.gradients.add_nonzero(scatter.offset + (level.first + start) * G::F + i, sums);
    }
}
