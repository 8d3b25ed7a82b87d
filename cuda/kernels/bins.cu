// The binned scatter of large levels. core/src/kernel/bins.rs has the idea and the format of a bin.
//
// `B` describes the format: STRIPE, SLOPED and RECORD_WORDS; a binning block's THREADS, with THREAD_ROWS rows each; and
// how many records a summing lane takes AT_ONCE.

// What varies with the size of the table.
struct Slicing {
    u32 slices, slice_entries, header_words;
    // How many lanes read a run.
    u32 lanes;
};

template <class G> constexpr int EDGES = CORNERS<G> / 2;
template <class B> constexpr u32 BLOCK_ROWS = B::THREADS * B::THREAD_ROWS;
template <class G, class B> constexpr u32 RECORDS = BLOCK_ROWS<B> * EDGES<G>;

// The bin of a block of rows, on the launch's level number blockIdx.y.
template <class G, class B> DEVICE u32 *find_bin(u32 *bins, const Slicing &slicing, u32 capacity, u32 block) {
    const u32 blocks = (capacity + BLOCK_ROWS<B> - 1) / BLOCK_ROWS<B>;
    return bins + (u64(blockIdx.y) * blocks + block) * (slicing.header_words + RECORDS<G, B> * B::RECORD_WORDS);
}

// A row's cell, its `w`, and each edge's `a` and `b`.
template <class G> struct Edges {
    Cell<G> cell;
    float w, values[EDGES<G>][2 * G::F];
    // For each feature, the bits of its largest magnitude.
    u32 largest[G::F];
};

template <class G, int N, class Row>
DEVICE Edges<G> find_edges(const Scatter<G, N> &scatter, const Level &level, const Row &row) {
    Edges<G> edges = {locate<G>(level, row.position)};
    edges.w = upper_weight<G>(edges.cell.fraction[0], 0, level.scale);
    UNROLL for (int edge = 0; edge < EDGES<G>; edge++) {
        UNROLL for (int n = 0; n < N; n++) {
            const bool is_slope = (scatter.derivatives[n] & 0xff) != 0;
            const float w = weight(level, edges.cell, scatter.derivatives[n], 2 * edge + 1, is_slope ? 0 : 1);
            UNROLL for (int f = 0; f < G::F; f++) edges.values[edge][is_slope * G::F + f] += w * from_bits(row.slopes[n].at[f]);
        }
        UNROLL for (int i = 0; i < 2 * G::F; i++) edges.largest[i % G::F] = max(edges.largest[i % G::F], magnitude(edges.values[edge][i]));
    }
    return edges;
}

// Block (x, y) sorts the terms of the x-th block of rows on level `index`. Records wait in registers while they are
// counted. Then they pass through shared memory a word at a time, so that they leave in order.
//
// An edge that no record can hold is a *stray*: its ends lie in two stripes, or its row is out of `Fixed`'s range.
// Strays are sorted like one more slice, and the whole block adds them to the table.
template <class B, class G, int N> DEVICE void bin_terms(const Scatter<G, N> &scatter, const Level *levels, u32 index, const Slicing &slicing, u32 *bins) {
    constexpr u32 OWN = B::THREAD_ROWS * EDGES<G>, NOWHERE = ~0u, SAMPLE = 128;
    const u32 first = blockIdx.x * BLOCK_ROWS<B>, slices = slicing.slices;
    if (first >= scatter.count) return;
    u32 *const bin = find_bin<G, B>(bins, slicing, scatter.capacity, blockIdx.x);
    // A count for each slice, which in time becomes its run's start, and one for the strays.
    u32 *const sorted = dynamic_shared, *const counts = sorted + RECORDS<G, B>;
    __shared__ u32 total, largest[SAMPLE / WARP];

    typename Scatter<G, N>::template Row<G::F> rows[B::THREAD_ROWS];
    UNROLL for (u32 turn = 0; turn < B::THREAD_ROWS; turn++) rows[turn] = scatter.template fetch<G::F>(index, first + turn * B::THREADS + threadIdx.x, 0);
    // Every block of a level chooses the unit from the same rows: short runs from all over the batch.
    if (threadIdx.x < SAMPLE) {
        const u32 row = threadIdx.x / 8 * (scatter.count / (SAMPLE / 8)) + threadIdx.x % 8;
        const auto edges = find_edges(scatter, levels[index], scatter.template fetch<G::F>(index, row, 0));
        u32 bits = 0;
        UNROLL for (int f = 0; f < G::F; f++) bits = max(bits, edges.largest[f]);
        bits = warp_max(bits);
        if (lane() == 0) largest[warp()] = bits;
    }
    for (u32 slice = threadIdx.x; slice <= slices; slice += B::THREADS) counts[slice] = 0;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    const Fixed fixed(max(max(largest[0], largest[1]), max(largest[2], largest[3])));

    // Where each record belongs: first its slice and its rank in that, 16 bits each, then its place in the bin.
    u32 records[OWN][B::RECORD_WORDS], places[OWN];
    specialise(levels[index], [&](const Level &level) {
        UNROLL for (u32 turn = 0; turn < B::THREAD_ROWS; turn++) {
            const u32 own = turn * B::THREADS + threadIdx.x;
            const auto edges = find_edges(scatter, level, rows[turn]);
            // Each feature keeps the 11 bits of an f16, and `a·w + b` fits an integer.
            bool fits = is_finite(edges.w), has_terms = false;
            UNROLL for (int f = 0; f < G::F; f++) {
                fits &= edges.largest[f] == 0 || fixed.is_within(edges.largest[f], 11, 30);
                has_terms |= edges.largest[f] != 0;
            }
            const u32 w = min(__float2uint_rn(edges.w * 0x1p15f), 0x7fffu);
            const float scale = fixed.per_unit() * 0x1p-16f;
            UNROLL for (int edge = 0; edge < EDGES<G>; edge++) {
                const u32 record = turn * EDGES<G> + edge;
                const u32 lower = entry(level, edges.cell, 2 * edge), flips = lower ^ entry(level, edges.cell, 2 * edge + 1);
                const bool strays = !fits || flips >= B::STRIPE || (flips & (flips + 1)) != 0;
                const u32 place = lower / B::STRIPE / slices * B::STRIPE + lower % B::STRIPE;
                records[record][0] = strays ? own * EDGES<G> + edge : place | __popc(flips) << 13 | w << 17;
                UNROLL for (int word = 1; word < B::RECORD_WORDS; word++) {
                    records[record][word] = pack_halves(edges.values[edge][2 * word - 2] * scale, edges.values[edge][2 * word - 1] * scale);
                }
                const u32 slice = strays ? slices : lower / B::STRIPE % slices;
                places[record] = has_terms || !fits ? slice << 16 | atomicAdd(counts + slice, 1u) : NOWHERE;
            }
        }
    });
    __syncthreads();

    // Runs may lie in any order, so they need no prefix sum. The strays' comes first.
    const u32 strays = counts[slices];
    for (u32 slice = threadIdx.x; slice < slices; slice += B::THREADS) {
        const u32 count = counts[slice], start = strays + atomicAdd(&total, count);
        counts[slice] = start;
        bin[slice] = start | (start + count) << 16;
    }
    if (threadIdx.x == 0) bin[slices] = fixed.exponent;
    __syncthreads();
    UNROLL for (u32 record = 0; record < OWN; record++) {
        const u32 slice = places[record] >> 16;
        if (places[record] != NOWHERE) places[record] = (places[record] & 0xffff) + (slice == slices ? 0 : counts[slice]);
    }

    // Word 0 goes last, and so is still there for the strays.
    const u32 end = strays + total;
    UNROLL for (int word = B::RECORD_WORDS - 1; word >= 0; word--) {
        UNROLL for (u32 record = 0; record < OWN; record++) {
            if (places[record] != NOWHERE) sorted[places[record]] = records[record][word];
        }
        __syncthreads();
        for (u32 i = 4 * threadIdx.x; i < end; i += 4 * B::THREADS) store(bin + slicing.header_words + word * RECORDS<G, B> + i, load<4>(sorted + i));
        if (word > 0) __syncthreads();
    }
    for (u32 i = threadIdx.x; i < 2 * G::F * strays; i += B::THREADS) {
        const u32 stray = sorted[i / (2 * G::F)], corner = stray % EDGES<G> * 2 + i / G::F % 2, feature = i % G::F;
        float term[1][1];
        const auto row = scatter.template fetch<1>(index, first + stray / EDGES<G>, feature);
        const auto cell = scatter.template terms<1>(levels[index], row, corner, term);
        scatter.gradients.add_nonzero(scatter.offset + (levels[index].first + entry(levels[index], cell, corner)) * G::F + feature, term[0]);
    }
}

// Block (x, y) sums the x-th slice of `level`, and adds it to `owned`, whose sums need not be exact: each gets one term.
// They lie feature by feature here, so that the adds for one reach all banks. A few neighbouring lanes read the slice's run in one bin.
template <class B, class G, int N> DEVICE void sum_bins(const Scatter<G, N> &scatter, const Level &level, const Slicing &slicing, u32 *bins, Gradients &owned) {
    const u32 slice = blockIdx.x, blocks = (scatter.count + BLOCK_ROWS<B> - 1) / BLOCK_ROWS<B>;
    if (blocks == 0 || slice * B::STRIPE >= level.entries) return;
    const auto bin = [&](u32 block) -> const u32 * { return find_bin<G, B>(bins, slicing, scatter.capacity, min(block, blocks - 1)); };
    const auto parameter = [&](u32 place) {
        return scatter.offset + (level.first + (place / B::STRIPE * slicing.slices + slice) * B::STRIPE + place % B::STRIPE) * G::F;
    };
    int *const sums = reinterpret_cast<int *>(dynamic_shared);
    const Fixed fixed(bin(0)[slicing.slices] * Fixed::DOUBLE);

    const auto add_record = [&](const u32(&record)[B::RECORD_WORDS]) {
        const auto value = [&](int i) { return i % 2 ? from_high_half(record[1 + i / 2]) : from_half(record[1 + i / 2]); };
        const u32 lower = record[0] & 0x1fff, upper = lower ^ ((1u << (record[0] >> 13 & 15)) - 1);
        const float w = to_real(record[0] >> 17 << 1);
        int terms[2 * G::F], wrapped[2 * G::F], any = 0;
        UNROLL for (int i = 0; i < 2 * G::F; i++) {
            float units = value(i / 2) * (i % 2 ? w : 0x1p16f - w);
            if constexpr (B::SLOPED) units += value(G::F + i / 2) * (i % 2 ? 0x1p16f : -0x1p16f);
            terms[i] = __float2int_rn(units);
            wrapped[i] = Fixed::wraps(atomicAdd(sums + i / 2 * slicing.slice_entries + (i % 2 ? upper : lower), terms[i]), terms[i]);
            any |= wrapped[i];
        }
        if (any >= 0) return;
        UNROLL for (int i = 0; i < 2 * G::F; i++) {
            if (wrapped[i] < 0) scatter.gradients.add(parameter(i % 2 ? upper : lower) + i / 2, {fixed.carry(terms[i])});
        }
    };

    const u32 lanes = slicing.lanes, stride = blockDim.x / lanes;
    u32 next_run = bin(threadIdx.x / lanes)[slice];
    for (u32 i = 4 * threadIdx.x; i < G::F * slicing.slice_entries; i += 4 * blockDim.x) store<4>(dynamic_shared + i, {});
    __syncthreads();
    for (u32 block = threadIdx.x / lanes; block < blocks; block += stride) {
        const u32 start = next_run & 0xffff, end = next_run >> 16, *const words = bin(block) + slicing.header_words;
        next_run = bin(block + stride)[slice];
        UNROLL_BY(1) for (u32 first = start + threadIdx.x % lanes; first < end; first += B::AT_ONCE * lanes) {
            u32 records[B::AT_ONCE][B::RECORD_WORDS];
            UNROLL for (int i = 0; i < B::AT_ONCE; i++) {
                UNROLL for (int word = 0; word < B::RECORD_WORDS; word++) records[i][word] = words[word * RECORDS<G, B> + min(first + i * lanes, end - 1)];
            }
            UNROLL for (int i = 0; i < B::AT_ONCE; i++) {
                if (first + i * lanes < end) add_record(records[i]);
            }
        }
    }
    __syncthreads();

    // Nothing was added to places past the level's end.
    constexpr int V = G::F < 4 ? G::F : 4;
    for (u32 i = V * threadIdx.x; i < G::F * slicing.slice_entries; i += V * blockDim.x) {
        float values[V];
        UNROLL for (int v = 0; v < V; v++) values[v] = sums[(i % G::F + v) * slicing.slice_entries + i / G::F] * fixed.unit();
        owned.add_nonzero(parameter(i / G::F) + i % G::F, values);
    }
}
