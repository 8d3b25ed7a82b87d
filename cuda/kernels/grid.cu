// Multiresolution grids (Müller et al. 2022): where a position falls, and the interpolation of its features.
// core/src/kernel/grid.rs defines the levels, the weights and the index.
//
// `G` describes a grid: D axes, F features, the interpolation's DEGREE, PERIODIC, and HALF for an f16 table.
// A derivative is a byte per axis, the order along it. Bit `a` of a corner picks the upper vertex along axis `a`.

struct Level {
    float scale;
    u32 resolution, entries, first;
    bool hashed;
    u32 factors[4];
};

// Calls `body(level)` on one of two paths, so that a level chosen at run time computes only its own kind of index.
template <class Body> DEVICE void specialise(Level level, Body body) {
    if (level.hashed) {
        level.hashed = true;
        body(level);
    } else {
        level.hashed = false;
        body(level);
    }
}

template <class G> constexpr int CORNERS = G::DEGREE == 0 ? 1 : 1 << G::D;

template <class G> struct Cell {
    u32 lower[G::D];
    float fraction[G::D];
};

template <class G> DEVICE Cell<G> locate(const Level &level, const float (&position)[G::D]) {
    Cell<G> cell;
    UNROLL for (int axis = 0; axis < G::D; axis++) {
        const float p = fmaf(level.scale, position[axis], 0.5f);
        cell.lower[axis] = __float2int_rd(p);
        cell.fraction[axis] = p - floorf(p);
    }
    return cell;
}

// A corner's entry, counted from the level's first.
template <class G> DEVICE u32 entry(const Level &level, const Cell<G> &cell, u32 corner) {
    u32 hash = 0, linear = 0;
    UNROLL for (int axis = 0; axis < G::D; axis++) {
        u32 coordinate = cell.lower[axis] + (corner >> axis & 1);
        if (G::PERIODIC) coordinate %= level.resolution;
        hash ^= coordinate * level.factors[axis];
        linear += coordinate * level.factors[axis];
    }
    if (level.hashed) return hash & (level.entries - 1);
    return linear < level.entries ? linear : linear % level.entries;
}

// The upper vertex's weight along one axis, differentiated `order` times with respect to the position.
template <class G> DEVICE float upper_weight(float f, u32 order, float scale) {
    if (G::DEGREE == 0) return 0.0f;
    if (G::DEGREE == 1) return order == 0 ? f : scale;
    switch (order) {
    case 0: return f * f * (3.0f - 2.0f * f);
    case 1: return 6.0f * f * (1.0f - f) * scale;
    case 2: return (6.0f - 12.0f * f) * scale * scale;
    default: return -12.0f * scale * scale * scale;
    }
}

// The product of a corner's weights along the axes from `first_axis` on.
template <class G> DEVICE float weight(const Level &level, const Cell<G> &cell, u32 derivative, u32 corner, int first_axis = 0) {
    float product = 1.0f;
    UNROLL for (int axis = 0; axis < G::D; axis++) {
        if (axis < first_axis) continue;
        const u32 order = derivative >> 8 * axis & 0xff;
        const float upper = upper_weight<G>(cell.fraction[axis], order, level.scale);
        product *= corner >> axis & 1 ? upper : (order == 0 ? 1.0f - upper : -upper);
    }
    return product;
}

template <class G> DEVICE void load_entry(const u32 *table, u32 index, float (&features)[G::F]) {
    if constexpr (!G::HALF) {
        const auto words = load<G::F>(table + index * G::F);
        UNROLL for (int f = 0; f < G::F; f++) features[f] = from_bits(words.at[f]);
    } else if constexpr (G::F == 1) {
        features[0] = from_half(reinterpret_cast<const unsigned short *>(table)[index]);
    } else {
        const auto words = load<G::F / 2>(table + index * (G::F / 2));
        UNROLL for (int f = 0; f < G::F; f += 2) {
            features[f] = from_half(words.at[f / 2]);
            features[f + 1] = from_high_half(words.at[f / 2]);
        }
    }
}

// One level's features, under each of N derivatives.
template <class G, int N> struct Features {
    float at[N][G::F];
};

// Interpolates the corners `first`, `first + STRIDE`, and so on.
template <class G, int STRIDE, int N>
DEVICE Features<G, N> blend(const u32 *table, const Level &level, const float (&position)[G::D],
                            const u32 (&derivatives)[N], u32 first) {
    const auto cell = locate<G>(level, position);
    Features<G, N> sums = {};
    UNROLL for (u32 rest = 0; rest < CORNERS<G>; rest += STRIDE) {
        float features[G::F];
        load_entry<G>(table, level.first + entry(level, cell, rest | first), features);
        UNROLL for (int n = 0; n < N; n++) {
            const float w = weight(level, cell, derivatives[n], rest | first);
            UNROLL for (int f = 0; f < G::F; f++) sums.at[n][f] = fmaf(w, features[f], sums.at[n][f]);
        }
    }
    return sums;
}

// A position that one thread looks up by itself.
template <class G> struct Alone {
    float position[G::D];

    template <int N>
    METHOD Features<G, N> gather(const u32 *table, const Level &level, const u32 (&derivatives)[N]) const {
        return blend<G, 1>(table, level, position, derivatives, 0);
    }
};

// The positions of two neighbouring lanes, which look them up together: the even lane takes the lower corners along x
// and the odd lane the upper. A load costs per cache line touched, and those two corners nearly always share one.
// All lanes take part.
template <class G> struct Paired {
    float even[G::D], odd[G::D];

    METHOD explicit Paired(const Alone<G> &own) {
        UNROLL for (int axis = 0; axis < G::D; axis++) {
            even[axis] = __shfl_sync(ALL_LANES, own.position[axis], lane() & ~1u);
            odd[axis] = __shfl_sync(ALL_LANES, own.position[axis], lane() | 1u);
        }
    }

    template <int N>
    METHOD Features<G, N> gather(const u32 *table, const Level &level, const u32 (&derivatives)[N]) const {
        const u32 side = lane() & 1;
        const auto for_even = blend<G, 2>(table, level, even, derivatives, side);
        const auto for_odd = blend<G, 2>(table, level, odd, derivatives, side);
        Features<G, N> sums;
        UNROLL for (int n = 0; n < N; n++) {
            UNROLL for (int f = 0; f < G::F; f++) {
                const float own = side ? for_odd.at[n][f] : for_even.at[n][f];
                const float other = side ? for_even.at[n][f] : for_odd.at[n][f];
                sums.at[n][f] = own + __shfl_xor_sync(ALL_LANES, other, 1);
            }
        }
        return sums;
    }
};

// A level's lookup as a call, which all levels share.
template <u32... DERIVATIVES, template <class> class Place, class G>
__device__ __noinline__ auto gather_outlined(Place<G> place, const u32 *table, Level level) {
    Features<G, sizeof...(DERIVATIVES)> sums;
    specialise(level, [&](const Level &level) { sums = place.gather(table, level, {DERIVATIVES...}); });
    return sums;
}

// Looks up one level ahead of the row kernel, for the block's share of the rows. If STAGED, the level is first copied
// to shared memory, where random reads cost a quarter of what they do in the cache. `place(row)` gives an `Alone`,
// which is looked up as a `Place`. `features` gets the scratch columns of each derivative in turn, as halves if ROUNDED.
template <class G, class Place, bool STAGED, bool ROUNDED, int N, class Locate>
DEVICE void gather_ahead(const u32 *table, Level level, const u32 (&derivatives)[N], u32 count, u32 *features, Locate place) {
    constexpr int WORDS = G::F / 2, KEPT = ROUNDED ? WORDS : G::F;
    if (blockIdx.x * blockDim.x >= count) return;
    table += level.first * WORDS;
    level.first = 0;
    if constexpr (STAGED) {
        // Only a tiled grid has levels that cannot move four words at a time.
        const u32 words = level.entries * WORDS, whole = u64(table) % 16 == 0 ? words / 4 * 4 : 0;
        UNROLL_BY(8) for (u32 i = 4 * threadIdx.x; i < whole; i += 4 * blockDim.x) store(dynamic_shared + i, load<4>(table + i));
        for (u32 i = whole + threadIdx.x; i < words; i += blockDim.x) dynamic_shared[i] = table[i];
        __syncthreads();
        table = dynamic_shared;
    }
    specialise(level, [&](const Level &level) {
        const u32 stride = gridDim.x * blockDim.x;
        u32 row = blockIdx.x * blockDim.x + threadIdx.x;
        for (auto next = place(min(row, count - 1)); row - lane() < count; row += stride) {
            const Place here(next);
            next = place(min(row + stride, count - 1));
            const auto sums = here.gather(table, level, derivatives);
            UNROLL for (int n = 0; n < N; n++) {
                Words<KEPT> words;
                UNROLL for (int i = 0; i < KEPT; i++) {
                    if constexpr (ROUNDED) words.at[i] = pack_halves(sums.at[n][2 * i], sums.at[n][2 * i + 1]);
                    else words.at[i] = to_bits(sums.at[n][i]);
                }
                if (row < count) store(scratch_at(features, n * KEPT, row, KEPT), words);
            }
        }
    });
}
