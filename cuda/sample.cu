// Generated, for reading only: the forward pass, L2 loss and backward pass of a 2D hash grid of two levels with an MLP of
// 16 neurons. tests/parity/compile/samples.rs keeps it current.

// What every kernel starts with: the scalar functions that printed formulas call, and warp helpers.
//
// No header is included anywhere, so that NVRTC needs no toolkit and compiles in a fraction of a second.

using u32 = unsigned int;
using u64 = unsigned long long;

#define DEVICE static __device__ __forceinline__
#define METHOD __device__ __forceinline__
// For a lambda that may be too long for the compiler to inline unasked.
#define INLINED __attribute__((always_inline))
#define PRAGMA(text) _Pragma(#text)
#define UNROLL PRAGMA(unroll)
#define UNROLL_BY(times) PRAGMA(unroll times)

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

DEVICE u32 lane() { return threadIdx.x % WARP; }
DEVICE u32 warp() { return threadIdx.x / WARP; }

DEVICE u32 to_bits(float x) { return __float_as_uint(x); }
DEVICE float from_bits(u32 bits) { return __uint_as_float(bits); }
DEVICE u32 to_int(float x) { return __float2uint_rz(x); }
DEVICE float to_real(u32 i) { return __uint2float_rn(i); }
DEVICE bool is_finite(float x) { return (to_bits(x) & 0x7f800000u) != 0x7f800000u; }
DEVICE u32 int_div(u32 a, u32 b) { return a / max(b, 1u); }

DEVICE float real_abs(float x) { return fabsf(x); }
DEVICE float real_floor(float x) { return floorf(x); }
DEVICE float real_sqrt(float x) { return sqrtf(x); }
DEVICE float real_exp(float x) { return expf(x); }
DEVICE float real_ln(float x) { return logf(x); }
DEVICE float real_tanh(float x) { return tanhf(x); }
DEVICE float real_min(float a, float b) { return fminf(a, b); }
DEVICE float real_max(float a, float b) { return fmaxf(a, b); }
DEVICE float real_atan2(float y, float x) { return atan2f(y, x); }

// The hardware's sine is good to 2^-21 within one turn. sinf would bring a slow path in local memory to every call.
DEVICE float within_one_turn(float x) {
    const float turns = rintf(x * 0.159154943f);
    return fmaf(turns, 1.74845553e-7f, fmaf(turns, -6.28318548f, x));
}
DEVICE float real_sin(float x) { return __sinf(within_one_turn(x)); }
DEVICE float real_cos(float x) { return __cosf(within_one_turn(x)); }

DEVICE float from_half(u32 word) {
    float x;
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, low; }" : "=f"(x) : "r"(word));
    return x;
}

DEVICE float from_high_half(u32 word) {
    float x;
    asm("{ .reg .f16 low, high; mov.b32 {low, high}, %1; cvt.f32.f16 %0, high; }" : "=f"(x) : "r"(word));
    return x;
}

DEVICE u32 pack_halves(float low, float high) {
    u32 word;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
    asm("{ .reg .f16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
        : "=r"(word)
        : "f"(low), "f"(high));
#endif
    return word;
}

// N words that move in as few instructions as can be. Their address is a multiple of min(N, 4) words.
template <int N> struct alignas(N >= 4 ? 16 : 4 * N) Words {
    u32 at[N];
};

template <int N> DEVICE Words<N> load(const u32 *from) { return *reinterpret_cast<const Words<N> *>(from); }
template <int N> DEVICE void store(u32 *to, Words<N> words) { *reinterpret_cast<Words<N> *>(to) = words; }

// The rows of an op: as many as the device-side count says, if there is one, and never more than there is room for.
DEVICE u32 live_rows(u32 capacity, const u32 *live) { return live ? min(*live, capacity) : capacity; }

struct Span {
    u32 start, count;
};

// A ray's span, cut short to a buffer of `rows` rows.
DEVICE Span load_span(const u32 *spans, u32 ray, u32 rows) {
    const auto words = load<2>(spans + 2 * u64(ray));
    const u32 start = min(words.at[0], rows);
    return {start, min(words.at[1], rows - start)};
}

// The sum of `value` over this lane and those before it. All lanes take part.
template <class T> DEVICE T inclusive_sum(T value) {
    UNROLL for (u32 distance = 1; distance < WARP; distance *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane() >= distance) value += earlier;
    }
    return value;
}

// `value` combined over the warp, in every lane. All lanes take part.
template <class T, class Combine> DEVICE T warp_reduce(T value, Combine combine) {
    UNROLL for (u32 distance = WARP / 2; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

template <class T> DEVICE T warp_sum(T value) {
    return warp_reduce(value, [](T a, T b) { return a + b; });
}

DEVICE u32 warp_max(u32 value) {
    return warp_reduce(value, [](u32 a, u32 b) { return max(a, b); });
}

// Calls `body(item)` for each item below `count`, a whole warp to an item.
template <class Body> DEVICE void for_each_by_warp(u32 count, Body body) {
    const u32 warps = blockDim.x / WARP;
    for (u32 item = blockIdx.x * warps + warp(); item < count; item += gridDim.x * warps) body(item);
}
constexpr float MAX_THICKNESS = 64.0f;
enum { TOTAL_SAMPLES = 0, TOTAL_RAYS = 1, TOTAL_WANTED = 2 };
constexpr u32 ROW_SCRATCH_COLUMNS = 8;
// The frame of a per-row kernel: the loop over rows, reductions, and where gradients go.
//
// Blocks are persistent. They loop over batches of rows, a thread to a row, so that weights are loaded and sums are
// flushed once a block, and the host need not know how many rows are live.

extern __shared__ __align__(16) u32 dynamic_shared[];

// Calls `body(row, alive, warp_row)` in every thread, for each batch of ROWS rows that falls to it and the neighbours
// with which it works. A dead thread repeats the last row; `warp_row` is its warp's first, live or not. Batches go
// round the blocks, so that few rows still reach every multiprocessor.
template <u32 ROWS, class Body> DEVICE void for_each_batch(u32 count, Body body) {
    for (u32 first = (threadIdx.x / ROWS * gridDim.x + blockIdx.x) * ROWS; first < count;
         first += gridDim.x * blockDim.x) {
        const u32 row = first + threadIdx.x % ROWS;
        body(min(row, count - 1), row < count, row - lane());
    }
}

// Values that pass from one launch of an op to the next lie in ROW_SCRATCH_COLUMNS scratch columns of one word a row. N
// columns in a row may hold N `words` a row instead. All are cut into pieces of 128 rows, so that a row's are at
// constant offsets: else the compiler would keep the address of each in registers.
DEVICE u32 *scratch_at(u32 *spilled, u32 column, u32 row = 0, u32 words = 1) {
    return spilled + u64(row / 128) * (128 * ROW_SCRATCH_COLUMNS) + row % 128 * words + 128 * column;
}

DEVICE u32 *scratch_end(u32 *spilled, u32 capacity) { return scratch_at(spilled, 0, (capacity + 127) / 128 * 128); }

// Combines `value` over the block, and calls `commit` with the result in one thread, unless it is zero.
template <class T, class Combine, class Commit> DEVICE void block_reduce(T value, Combine combine, Commit commit) {
    __shared__ T by_warp[WARP];
    value = warp_reduce(value, combine);
    __syncthreads();
    if (lane() == 0) by_warp[warp()] = value;
    __syncthreads();
    if (warp() != 0) return;
    value = warp_reduce(lane() < blockDim.x / WARP ? by_warp[lane()] : T(0), combine);
    if (lane() == 0 && value != T(0)) commit(value);
}

DEVICE void reduce_sum(u32 *cell, float value) {
    block_reduce(value, [](float a, float b) { return a + b; }, [&](float all) { atomicAdd((float *)cell, all); });
}
DEVICE void reduce_int_sum(u32 *cell, u32 value) {
    block_reduce(value, [](u32 a, u32 b) { return a + b; }, [&](u32 all) { atomicAdd(cell, all); });
}
DEVICE void reduce_int_max(u32 *cell, u32 value) {
    block_reduce(value, [](u32 a, u32 b) { return max(a, b); }, [&](u32 all) { atomicMax(cell, all); });
}
DEVICE void reduce_int_or(u32 *cell, u32 value) {
    block_reduce(value, [](u32 a, u32 b) { return a | b; }, [&](u32 all) { atomicOr(cell, all); });
}

// The sums of the parameters' gradients. Every contribution passes through `add`.
struct Gradients {
    u32 *sums;
    float factor;
    u32 *fault;
    // Whether the sums have exact.cu's format.
    bool is_exact = false;
    // Zero until a contribution is not finite.
    float poison = 0.0f;

    METHOD ~Gradients() {
        if (!is_finite(poison)) atomicOr(fault, 1u);
    }

    // Adds N neighbours, from a multiple of N on. Atomics cost per memory sector and not per value, so Hopper's vector
    // form is as cheap as a scalar one.
    template <int N> METHOD void add(u32 index, const float (&unscaled)[N]) {
        float v[N];
        UNROLL for (int i = 0; i < N; i++) {
            v[i] = unscaled[i] * factor;
            poison = fmaf(v[i], 0.0f, poison);
        }
#ifdef EXACT
        if (is_exact) {
            UNROLL for (int i = 0; i < N; i++) {
                if (!add_exactly(sums, index + i, v[i])) poison = from_bits(0x7f800000u);
            }
            return;
        }
#endif
        float *to = (float *)sums + index;
#if __CUDA_ARCH__ >= 900 && (__CUDACC_VER_MAJOR__ > 12 || __CUDACC_VER_MINOR__ >= 1)
        if constexpr (N == 2) {
            asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(to), "f"(v[0]), "f"(v[1]));
        } else if constexpr (N == 4) {
            asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3]));
        } else
#endif
            UNROLL for (int i = 0; i < N; i++) atomicAdd(to + i, v[i]);
    }

    // As `add`, where zeros are common.
    template <int N> METHOD void add_nonzero(u32 index, const float (&unscaled)[N]) {
        u32 bits = 0;
        UNROLL for (int i = 0; i < N; i++) bits |= to_bits(unscaled[i]);
        if (bits << 1 != 0) add(index, unscaled);
    }
};

// A dense layer's place among the parameters: row-major, a row per output.
struct Matrix {
    u32 offset, rows, columns;
    bool has_bias;
    u32 bias;

    // The weight, or zero beyond the matrix's edge.
    METHOD float at(const u32 *parameters, u32 row, u32 column) const {
        const float nearest = from_bits(parameters[offset + min(row, rows - 1) * columns + min(column, columns - 1)]);
        return row < rows && column < columns ? nearest : 0.0f;
    }

    METHOD float bias_at(const u32 *parameters, u32 row) const {
        return has_bias && row < rows ? from_bits(parameters[bias + row]) : 0.0f;
    }
};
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
// Dense layers on tensor cores: f16 operands, f32 sums.
//
// A warp owns 32 rows, and keeps a tile in registers as the A operands of mma.m16n8k16 (PTX manual, "Matrix Fragments
// for mma.m16n8k16"). A product's sums have the same layout, so one layer feeds the next without touching memory.
//
// Everything is cut into 16×16 fragments of four 8×8 blocks: top left, bottom left, top right, bottom right. Lane
// 4g + t holds columns 2t and 2t + 1 of row g of each. In shared memory a block is 128 contiguous bytes, row by row,
// which ldmatrix reads either way round without bank conflicts, and a matrix's blocks lie column by column. A *unit* is
// 16 columns of a warp's 32 rows, two fragments; each warp has an arena of units, in which the generated code places
// its tiles.
//
// All lanes take part in every function, and all threads of the block in `Outer`.

using Fragment = Words<4>;

constexpr u32 BLOCK_WORDS = 32, FRAGMENT_WORDS = 128, UNIT_WORDS = 256;

constexpr int units(int width) { return (width + 15) / 16; }

template <int WIDTH> struct Tile {
    Fragment at[units(WIDTH)][2];
};

// A fragment in f32. Element i is in row g + 8·(i / 2 % 2) and column 2t + i % 2 + 8·(i / 4).
struct Sums {
    float at[8];
};

DEVICE u32 row_of(int i) { return lane() / 4 + 8 * (i / 2 % 2); }
DEVICE u32 column_of(int i) { return lane() % 4 * 2 + i % 2 + 8 * (i / 4); }

DEVICE float element(const Fragment &fragment, int i) {
    return i % 2 ? from_high_half(fragment.at[i / 2]) : from_half(fragment.at[i / 2]);
}

DEVICE Fragment narrow(const Sums &sums) {
    Fragment fragment;
    UNROLL for (int i = 0; i < 4; i++) fragment.at[i] = pack_halves(sums.at[2 * i], sums.at[2 * i + 1]);
    return fragment;
}

DEVICE u32 shared_address(const u32 *pointer) { return __cvta_generic_to_shared(pointer); }

// A fragment as the right-hand side of a product, whose instruction wants the blocks in another order: top left, top
// right, bottom left, bottom right. Reordering registers would cost as many moves as there are products.
struct Right {
    u32 at[4];
};

// A matrix in shared memory that is HEIGHT fragments high.
template <int HEIGHT> struct Blocks {
    // From a block to the one below it, and to the one on its right.
    static constexpr u32 DOWN = BLOCK_WORDS, ACROSS = 2 * HEIGHT * BLOCK_WORDS;
    u32 *start;

    METHOD u32 *corner(u32 down, u32 across) const { return start + 2 * (down * DOWN + across * ACROSS); }

    // This lane's 16 bytes of a fragment, for ldmatrix and stmatrix.
    METHOD u32 lane_address(u32 down, u32 across, bool swap_middle) const {
        const u32 low = lane() / 8 % 2, high = lane() / 16;
        return shared_address(corner(down, across) + (swap_middle ? high * DOWN + low * ACROSS : low * DOWN + high * ACROSS) + lane() % 8 * 4);
    }
};

// A tile in an arena.
using Parked = Blocks<2>;

// A fragment or its transpose, as a `Fragment` or a `Right`.
template <class Operand, bool TRANSPOSED> DEVICE Operand load_blocks(u32 address) {
    Operand f;
    if constexpr (TRANSPOSED) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3])
                     : "r"(address)
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(f.at[0]), "=r"(f.at[1]), "=r"(f.at[2]), "=r"(f.at[3])
                     : "r"(address)
                     : "memory");
    }
    return f;
}

template <bool TRANSPOSED, int HEIGHT> DEVICE Fragment load_left(Blocks<HEIGHT> from, u32 down, u32 across) {
    return load_blocks<Fragment, TRANSPOSED>(from.lane_address(down, across, TRANSPOSED));
}

template <bool TRANSPOSED, int HEIGHT> DEVICE Right load_right(Blocks<HEIGHT> from, u32 down, u32 across) {
    return load_blocks<Right, TRANSPOSED>(from.lane_address(down, across, !TRANSPOSED));
}

DEVICE void store_fragment(Parked to, u32 down, u32 across, const Fragment &f) {
#if __CUDA_ARCH__ >= 900
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to.lane_address(down, across, false)),
                 "r"(f.at[0]), "r"(f.at[1]), "r"(f.at[2]), "r"(f.at[3])
                 : "memory");
#else
    UNROLL for (int block = 0; block < 4; block++) to.corner(down, across)[block % 2 * to.DOWN + block / 2 * to.ACROSS + lane()] = f.at[block];
#endif
}

// sums += a · bᵀ
DEVICE void multiply_add(Sums &sums, const Fragment &a, const Right &b) {
    UNROLL for (int half = 0; half < 2; half++) {
        float *c = sums.at + 4 * half;
#if __CUDA_ARCH__ >= 800
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(b.at[2 * half]), "r"(b.at[2 * half + 1]));
#else
        UNROLL for (int k = 0; k < 4; k += 2) {
            asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                : "r"(a.at[k]), "r"(a.at[k + 1]), "r"(b.at[2 * half + k / 2]));
        }
#endif
    }
}

// ---- Tiles in the arena. Each writer first waits for the lanes that may still read what was there.

template <int WIDTH> DEVICE void park(u32 *to, const Tile<WIDTH> &tile) {
    __syncwarp();
    UNROLL for (int u = 0; u < units(WIDTH); u++) {
        UNROLL for (int m = 0; m < 2; m++) store_fragment({to}, m, u, tile.at[u][m]);
    }
    __syncwarp();
}

template <int WIDTH> DEVICE Tile<WIDTH> fetch(u32 *from) {
    Tile<WIDTH> tile;
    UNROLL for (int u = 0; u < units(WIDTH); u++) {
        UNROLL for (int m = 0; m < 2; m++) tile.at[u][m] = load_left<false>(Parked{from}, m, u);
    }
    return tile;
}

// A tile's way through global memory, lane by lane: 8 words a row for each unit.
template <int WIDTH> DEVICE void spill(u32 *to, const Tile<WIDTH> &tile) {
    UNROLL for (int i = 0; i < 2 * units(WIDTH); i++) store(to + i * FRAGMENT_WORDS + 4 * lane(), tile.at[i / 2][i % 2]);
}

template <int WIDTH> DEVICE Tile<WIDTH> unspill(const u32 *from) {
    Tile<WIDTH> tile;
    UNROLL for (int i = 0; i < 2 * units(WIDTH); i++) {
        // As an instruction, or the compiler would keep the tile in registers after all.
        u32 *to = tile.at[i / 2][i % 2].at;
        asm volatile("ld.global.cg.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "l"(from + i * FRAGMENT_WORDS + 4 * lane()) : "memory");
    }
    return tile;
}

// Parks UNITS units, from `first` on, of a tile of which each lane has one row. A dead row is zero.
template <int UNITS, int WIDTH> DEVICE void pack(u32 *to, const float (&row)[WIDTH], bool alive, int first = 0) {
    __syncwarp();
    UNROLL for (int block = 0; block < 2 * UNITS; block++) {
        Words<4> words;
        UNROLL for (int i = 0; i < 4; i++) {
            const int c = 16 * first + 8 * block + 2 * i;
            words.at[i] = alive && c < WIDTH ? pack_halves(row[c], c + 1 < WIDTH ? row[c + 1] : 0.0f) : 0;
        }
        store(to + block * Parked::ACROSS + 4 * lane(), words);
    }
    __syncwarp();
}

// The same into registers, through UNITS units of `stage`.
template <int UNITS, int WIDTH> DEVICE Tile<WIDTH> pack_through(u32 *stage, const float (&row)[WIDTH], bool alive) {
    Tile<WIDTH> tile;
    UNROLL for (int first = 0; first < units(WIDTH); first += UNITS) {
        pack<UNITS>(stage, row, alive, first);
        UNROLL for (int i = 0; i < 2 * UNITS; i++) {
            if (first + i / 2 < units(WIDTH)) tile.at[first + i / 2][i % 2] = load_left<false>(Parked{stage}, i % 2, i / 2);
        }
    }
    return tile;
}

// Hands each lane its row of unit `u`, unrounded, through two units of `stage`. The XOR spreads the banks.
template <int WIDTH> DEVICE void unpack(u32 *stage, int u, const Sums (&sums)[2], float (&row)[WIDTH]) {
    const auto word = [&](u32 row, u32 column) -> u32 & { return stage[column * WARP + (row ^ column / 2 % 4 * 8)]; };
    __syncwarp();
    UNROLL for (int m = 0; m < 2; m++) {
        UNROLL for (int i = 0; i < 8; i++) {
            if (16 * u + 8 * (i / 4) < WIDTH) word(16 * m + row_of(i), column_of(i)) = to_bits(sums[m].at[i]);
        }
    }
    __syncwarp();
    UNROLL for (int c = 0; c < 16; c++) {
        if (16 * u + c < WIDTH) row[16 * u + c] = from_bits(word(lane(), c));
    }
}

// ---- Weights. `fragment(n, k)` has 16 outputs from 16n on as its rows, and 16 inputs from 16k on as its columns.

// A matrix in shared memory. One copy serves both directions.
template <int ROWS, bool TRANSPOSED> struct Resident : Blocks<units(ROWS)> {
    METHOD Right fragment(int n, int k) const { return load_right<TRANSPOSED>(*this, TRANSPOSED ? k : n, TRANSPOSED ? n : k); }
};

// Fills a `Resident`, with the whole block. A barrier must follow. A warp takes four rows of a fragment at a time, which
// costs the fewest cache lines and bank conflicts together.
template <int ROWS, int COLUMNS, int THREADS> DEVICE void make_resident(u32 *to, const u32 *parameters, const Matrix &matrix) {
    constexpr u32 WORDS = units(ROWS) * units(COLUMNS) * FRAGMENT_WORDS;
    UNROLL_BY(8) for (u32 first = 0; first < WORDS; first += THREADS) {
        const u32 turn = first / WARP + warp();
        const u32 row = turn / units(COLUMNS) * 4 + lane() / 8, column = turn % units(COLUMNS) * 16 + lane() % 8 * 2;
        const u32 pair = pack_halves(matrix.at(parameters, row, column), matrix.at(parameters, row, column + 1));
        if (WORDS % THREADS == 0 || turn * WARP < WORDS) to[column / 8 * Blocks<units(ROWS)>::ACROSS + 4 * row + column % 8 / 2] = pair;
    }
}

// A matrix too large for shared memory, which an earlier launch laid out lane by lane for one direction.
template <int INPUTS> struct Streamed {
    const u32 *fragments;

    METHOD Right fragment(int n, int k) const {
        const auto words = load<4>(fragments + (n * units(INPUTS) + k) * FRAGMENT_WORDS + 4 * lane());
        return {words.at[0], words.at[1], words.at[2], words.at[3]};
    }
};

// Fills a `Streamed`, with the whole grid.
DEVICE void make_streamed(u32 *to, const u32 *parameters, const Matrix &matrix, bool transposed) {
    const u32 inputs = units(transposed ? matrix.rows : matrix.columns);
    for_each_by_warp(units(matrix.rows) * units(matrix.columns), [&](u32 fragment) {
        Sums weights;
        UNROLL for (int i = 0; i < 8; i++) {
            const u32 output = fragment / inputs * 16 + row_of(i), input = fragment % inputs * 16 + column_of(i);
            weights.at[i] = transposed ? matrix.at(parameters, input, output) : matrix.at(parameters, output, input);
        }
        const Fragment f = narrow(weights);
        store<4>(to + fragment * FRAGMENT_WORDS + 4 * lane(), {f.at[0], f.at[2], f.at[1], f.at[3]});
    });
}

// ---- Making tiles.

// Finishes the sums of a fragment in unit `u`, each as `then(sum, others...)`, and rounds them. Columns past the width
// are zero.
template <int WIDTH, class Then, class... Others> DEVICE Fragment finish(Sums &sums, int u, Then then, const Others &...others) {
    UNROLL for (int i = 0; i < 8; i++) {
        sums.at[i] = WIDTH % 16 == 0 || 16 * u + column_of(i) < WIDTH ? then(sums.at[i], element(others, i)...) : 0.0f;
    }
    return narrow(sums);
}

// A ReLU and its backward pass commute with rounding, so they work on two halves at once, in a third of the
// instructions. They leave the sums unfinished.
struct Relu {};
struct ReluBackward {};

DEVICE Fragment where_positive(Fragment values, const Fragment &tested) {
    UNROLL for (int i = 0; i < 4; i++) {
        u32 mask;
        asm("set.gt.u32.f16x2 %0, %1, %2;" : "=r"(mask) : "r"(tested.at[i]), "r"(0));
        values.at[i] &= mask;
    }
    return values;
}

template <int WIDTH> DEVICE Fragment finish(Sums &sums, int, Relu) {
    Fragment f = narrow(sums);
#if __CUDA_ARCH__ >= 800
    UNROLL for (int i = 0; i < 4; i++) asm("max.f16x2 %0, %0, %1;" : "+r"(f.at[i]) : "r"(0));
    return f;
#else
    return where_positive(f, f);
#endif
}

template <int WIDTH> DEVICE Fragment finish(Sums &sums, int, ReluBackward, const Fragment &output) {
    return where_positive(narrow(sums), output);
}

// Drops a tile's first STEP units, and moves the rest forward.
template <int STEP, int WIDTH> DEVICE void shift(Tile<WIDTH> &tile) {
    UNROLL for (int u = 0; u + STEP < units(WIDTH); u++) tile.at[u][0] = tile.at[u + STEP][0], tile.at[u][1] = tile.at[u + STEP][1];
}

// A tile made a unit at a time, which keeps few f32 sums alive. `start(u, sums)` begins a unit, `then` and the
// `others` finish it, and `also(u, sums)` sees the result before it is rounded.
//
// STEP units are unrolled. Registers have no run-time index, so in a real loop the tiles shift past a fixed window:
// wide layers then compile several times faster, and fit the instruction cache.
template <int WIDTH, int STEP, class Start, class Then, class Also, class... Others>
DEVICE Tile<WIDTH> make_tile(Start start, Then then, Also also, Others... others) {
    Tile<WIDTH> tile = {};
    UNROLL_BY(1) for (int first = 0; first < units(WIDTH); first += STEP) {
        shift<STEP>(tile);
        UNROLL for (int step = 0; step < STEP; step++) {
            const int u = first + step;
            Sums sums[2] = {};
            start(u, sums);
            UNROLL for (int m = 0; m < 2; m++) tile.at[units(WIDTH) - STEP + step][m] = finish<WIDTH>(sums[m], u, then, others.at[step][m]...);
            also(u, sums);
        }
        (shift<STEP>(others), ...);
    }
    return tile;
}

template <int WIDTH, int STEP, int INPUTS, class Weights, class... Rest>
DEVICE Tile<WIDTH> dense(Weights weights, const u32 *parameters, const Matrix &matrix, const Tile<INPUTS> &input, const Rest &...rest) {
    const auto product = [&](int u, Sums(&sums)[2]) {
        UNROLL for (int i = 0; i < 8; i++) sums[0].at[i] = sums[1].at[i] = matrix.bias_at(parameters, 16 * u + column_of(i));
        Right w[units(INPUTS)];
        UNROLL for (int k = 0; k < units(INPUTS); k++) w[k] = weights.fragment(u, k);
        UNROLL for (int k = 0; k < units(INPUTS); k++) {
            UNROLL for (int m = 0; m < 2; m++) multiply_add(sums[m], input.at[k][m], w[k]);
        }
    };
    return make_tile<WIDTH, STEP>(product, rest...);
}

template <int WIDTH, int STEP, class... Rest> DEVICE Tile<WIDTH> map(const Rest &...rest) {
    return make_tile<WIDTH, STEP>([](int, Sums(&)[2]) {}, rest...);
}

// ---- Gradients of weights.

// A block's share of a matrix's gradient, Σ left · rightᵀ, held in the registers of its WARPS warps. DOWN × ACROSS of
// them divide the matrix; if there are more, such groups divide the rows of the batch.
template <int ROWS, int COLUMNS, bool BIAS, int WARPS, int DOWN, int ACROSS> struct Outer {
    static constexpr int HIGH = (units(ROWS) + DOWN - 1) / DOWN, WIDE = (units(COLUMNS) + ACROSS - 1) / ACROSS;
    static constexpr int GROUP = DOWN * ACROSS;

    Sums weights[HIGH][WIDE] = {};
    Sums biases[HIGH] = {};

    DEVICE u32 top() { return warp() % DOWN * HIGH; }
    DEVICE u32 left_edge() { return warp() / DOWN % ACROSS * WIDE; }

    // `left` and `right` are parked in the first warp's arena, and every `arena` words from there on. A barrier must
    // come first, and another before they are overwritten.
    METHOD void add(u32 *left, u32 *right, u32 arena) {
        const u32 first = warp() / GROUP * GROUP * arena;
        add_groups<GROUP>(left + first, right + first, arena);
    }

    // The same for the rows of COUNT arenas, whichever warp this is.
    template <int COUNT> METHOD void add_groups(u32 *left, u32 *right, u32 arena) {
        constexpr u32 ONES = 0x3c003c00;
        UNROLL_BY(4) for (int step = 0; step < 2 * COUNT; step++) {
            const Parked lefts = {left + step / 2 * arena}, rights = {right + step / 2 * arena};
            Right b[WIDE];
            UNROLL for (int x = 0; x < WIDE; x++) b[x] = load_right<true>(rights, step % 2, min(left_edge() + x, units(COLUMNS) - 1u));
            UNROLL for (int y = 0; y < HIGH; y++) {
                const Fragment a = load_left<true>(lefts, step % 2, min(top() + y, units(ROWS) - 1u));
                UNROLL for (int x = 0; x < WIDE; x++) multiply_add(weights[y][x], a, b[x]);
                if (BIAS) multiply_add(biases[y], a, {ONES, ONES, ONES, ONES});
            }
        }
    }

    // Adds the sums to the part of `matrix` that starts at this row and column.
    METHOD void flush(Gradients &gradients, const Matrix &matrix, u32 first_row = 0, u32 first_column = 0) const {
        const bool in_pairs = (matrix.offset | matrix.columns) % 2 == 0;
        UNROLL for (int y = 0; y < HIGH; y++) {
            UNROLL for (int i = 0; i < 8; i += 2) {
                const u32 row = first_row + 16 * (top() + y) + row_of(i), start = first_column + 16 * left_edge() + column_of(i);
                if (row >= matrix.rows) continue;
                if (BIAS && matrix.has_bias && start == 0) gradients.add(matrix.bias + row, {biases[y].at[i]});
                UNROLL for (int x = 0; x < WIDE; x++) {
                    const u32 column = start + 16 * x, at = matrix.offset + row * matrix.columns + column;
                    const float *sums = weights[y][x].at + i;
                    if (column >= matrix.columns) continue;
                    if (in_pairs) {
                        gradients.add(at, {sums[0], sums[1]});
                    } else {
                        gradients.add(at, {sums[0]});
                        if (column + 1 < matrix.columns) gradients.add(at + 1, {sums[1]});
                    }
                }
            }
        }
    }
};
// Hopper's products for matrix.cu (PTX manual, "Asynchronous Warpgroup Level Matrix Multiply-Accumulate Instructions").
//
// Four warps, a *warpgroup*, multiply 16 rows each by one matrix, which the tensor cores read from shared memory
// themselves. That takes a quarter of the traffic of mma.sync, and a sixteenth of its instructions. Operands and sums
// in registers lie as they do there, so tiles are the same. All four warps take part in every function.

constexpr u32 WARPGROUP = 4;

// The descriptor of 16 inputs in shared memory, unswizzled: how many words apart its blocks are, along the inputs and
// along the outputs.
DEVICE u64 describe(const u32 *start, u32 along_inputs, u32 along_outputs) {
    return u64(along_outputs / 4) << 32 | (shared_address(start) % (1 << 18) / 16 + (along_inputs / 4 << 16));
}

// The descriptor of the same matrix from so many words on.
DEVICE u64 advance(u64 descriptor, u32 words) { return descriptor >> 32 << 32 | (u32(descriptor) + words / 4); }

// An instruction names each of its sums, and its other operands are numbered after those.
#define SUMS_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define SUMS_32 SUMS_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define SUMS_48 SUMS_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define SUMS_64 SUMS_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define SUMS_128                                                                                                       \
    SUMS_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"                         \
            ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define FOUR(at) "+f"((at)[0]), "+f"((at)[1]), "+f"((at)[2]), "+f"((at)[3])
#define UNIT(u) FOUR(sums[u].at), FOUR(sums[u].at + 4)
#define WGMMA(N, adds)                                                                                                 \
    "{ .reg .pred p; setp.ne.u32 p, %" #adds ", 0; wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.f16.f16 {" SUMS_##N  \
        "}, "
#define FOR_EACH_WIDTH(INSTRUCTION)                                                                                    \
    if constexpr (UNITS == 1) INSTRUCTION(16, 8, 9, 10, 11, 12, 13, 14, UNIT(0));                                      \
    if constexpr (UNITS == 2) INSTRUCTION(32, 16, 17, 18, 19, 20, 21, 22, UNIT(0), UNIT(1));                           \
    if constexpr (UNITS == 3) INSTRUCTION(48, 24, 25, 26, 27, 28, 29, 30, UNIT(0), UNIT(1), UNIT(2));                  \
    if constexpr (UNITS == 4) INSTRUCTION(64, 32, 33, 34, 35, 36, 37, 38, UNIT(0), UNIT(1), UNIT(2), UNIT(3));         \
    if constexpr (UNITS == 8)                                                                                          \
    INSTRUCTION(128, 64, 65, 66, 67, 68, 69, 70, UNIT(0), UNIT(1), UNIT(2), UNIT(3), UNIT(4), UNIT(5), UNIT(6), UNIT(7))

// Starts `sums = a · bᵀ`, or `+=` if it `adds`. A block of `b` has a row for each output, unless it is TRANSPOSED.
template <bool TRANSPOSED, int UNITS>
DEVICE void start_product(Sums (&sums)[UNITS], const Fragment &a, u64 b, bool adds) {
#define FROM_REGISTERS(N, P, A0, A1, A2, A3, B, T, ...)                                                                \
    asm volatile(WGMMA(N, P) "{%" #A0 ", %" #A1 ", %" #A2 ", %" #A3 "}, %" #B ", p, 1, 1, %" #T "; }"                  \
                 : __VA_ARGS__                                                                                         \
                 : "r"(u32(adds)), "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "l"(b),                     \
                   "n"(int(TRANSPOSED)))
    FOR_EACH_WIDTH(FROM_REGISTERS);
}

// Starts `sums += aᵀ · b`.
template <int UNITS> DEVICE void start_outer_product(Sums (&sums)[UNITS], u64 a, u64 b) {
#define FROM_MEMORY(N, P, A, B, _3, _4, _5, _6, ...)                                                                   \
    asm volatile(WGMMA(N, P) "%" #A ", %" #B ", p, 1, 1, 1, 1; }" : __VA_ARGS__ : "r"(1), "l"(a), "l"(b))
    FOR_EACH_WIDTH(FROM_MEMORY);
}

// Keeps the compiler from moving a use of `sums` across this point.
template <int UNITS> DEVICE void pin(Sums (&sums)[UNITS]) {
    UNROLL for (int u = 0; u < UNITS; u++) asm volatile("" : UNIT(u));
}

// Products start between these two.
DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

template <int UNITS> DEVICE void await_products(Sums (&sums)[UNITS]) {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
}

// A barrier after which tensor cores see what the block has written to shared memory.
DEVICE void publish() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
}

// As `dense`, STEP units at a time: first for the upper half of each warp's rows, and then for the lower. Starting one
// product before the last is finished gains nothing, since the block's other warpgroups fill the gap.
template <int WIDTH, int STEP, int INPUTS, int ROWS, bool TRANSPOSED, class Then, class Also, class... Others>
DEVICE Tile<WIDTH> warpgroup_dense(Resident<ROWS, TRANSPOSED> weights, const u32 *parameters, const Matrix &matrix,
                                   const Tile<INPUTS> &input, Then then, Also also, const Others &...others) {
    constexpr u32 ALONG_INPUTS = TRANSPOSED ? weights.DOWN : weights.ACROSS, ALONG_OUTPUTS = TRANSPOSED ? weights.ACROSS : weights.DOWN;
    const u64 corner = describe(weights.start, ALONG_INPUTS, ALONG_OUTPUTS);
    Sums all[2][units(WIDTH) / STEP][STEP];
    Tile<WIDTH> tile;
    UNROLL for (int m = 0; m < 2; m++) {
        UNROLL for (int first = 0; first < units(WIDTH); first += STEP) {
            Sums(&sums)[STEP] = all[m][first / STEP];
            UNROLL for (int i = 0; i < 8 * STEP; i++) sums[i / 8].at[i % 8] = matrix.bias_at(parameters, 16 * (first + i / 8) + column_of(i % 8));
            if (matrix.has_bias) pin(sums);
            begin_products();
            UNROLL for (int k = 0; k < units(INPUTS); k++) {
                const u64 b = advance(corner, 2 * (k * ALONG_INPUTS + first * ALONG_OUTPUTS));
                start_product<TRANSPOSED>(sums, input.at[k][m], b, k > 0 || matrix.has_bias);
            }
            await_products(sums);
            UNROLL for (int u = first; u < first + STEP; u++) tile.at[u][m] = finish<WIDTH>(sums[u - first], u, then, others.at[u][m]...);
        }
    }
    UNROLL for (int u = 0; u < units(WIDTH); u++) also(u, {all[0][u / STEP][u % STEP], all[1][u / STEP][u % STEP]});
    return tile;
}

// An `Outer` without a bias, of which each warp has one unit's rows and at most four units' columns.
template <int ROWS, int COLUMNS, int WARPS, int ACROSS> struct WarpgroupOuter : Outer<ROWS, COLUMNS, false, WARPS, units(ROWS), ACROSS> {
    METHOD void add(u32 *left, u32 *right, u32 arena) {
        constexpr int GROUP = units(ROWS) * ACROSS;
        // As the same number in all lanes, or the descriptors would be made in each of them.
        const u32 leader = __shfl_sync(ALL_LANES, warp() / WARPGROUP * WARPGROUP, 0), first = leader / GROUP * GROUP * arena;
        const u64 a = describe(left + first + leader % units(ROWS) * UNIT_WORDS, Parked::DOWN, Parked::ACROSS);
        const u64 b = describe(right + first + leader / units(ROWS) % ACROSS * this->WIDE * UNIT_WORDS, Parked::DOWN, Parked::ACROSS);
        pin(this->weights[0]);
        begin_products();
        UNROLL for (int step = 0; step < 2 * GROUP; step++) {
            const u32 rows = step / 2 * arena + step % 2 * 2 * Parked::DOWN;
            start_outer_product(this->weights[0], advance(a, rows), advance(b, rows));
        }
        await_products(this->weights[0]);
    }
};
// Generated from here on.
__constant__ Level LEVELS1[] = {{/*=*/1.5e1f, /*=*/16u, /*=*/256u, /*=*/0u, /*=*/false, {/*=*/1u, /*=*/16u, /*=*/0u, /*=*/0u}}, {/*=*/3.1e1f, /*=*/32u, /*=*/1024u, /*=*/256u, /*=*/false, {/*=*/1u, /*=*/32u, /*=*/0u, /*=*/0u}}};
struct Grid1 {
static constexpr int D = 2, F = 2, DEGREE = 1;
static constexpr bool PERIODIC = false, HALF = true;
};
__constant__ Level LEVELS2[] = {{/*=*/1.5e1f, /*=*/16u, /*=*/256u, /*=*/0u, /*=*/false, {/*=*/1u, /*=*/16u, /*=*/0u, /*=*/0u}}, {/*=*/3.1e1f, /*=*/32u, /*=*/1024u, /*=*/256u, /*=*/false, {/*=*/1u, /*=*/32u, /*=*/0u, /*=*/0u}}};
struct Grid2 {
static constexpr int D = 2, F = 2, DEGREE = 1;
static constexpr bool PERIODIC = false, HALF = true;
};

extern "C" __global__ void __launch_bounds__(1024, 1) train_gather1(u32 capacity, const u32 *live, u32 *__restrict__ scratch, const u32 *__restrict__ s_array, u32 s_array_rows, const u32 *__restrict__ s_array1, u32 s_array1_rows, const u32 *__restrict__ s_tables, u32 s_tables_rows, const u32 *__restrict__ s_parameters, u32 s_parameters_rows, u32 *__restrict__ s_state, u32 s_state_rows, u32 *__restrict__ s_gradients, u32 s_gradients_rows) {
const u32 count = live_rows(capacity, live);
u32 *const spilled = scratch + 0;
Gradients gradients = {s_gradients, from_bits(s_state[18]), s_state + 0, false};
gather_ahead<Grid1, Alone<Grid1>, true, true>(s_tables + /*=*/0, LEVELS1[blockIdx.y], {0x0u}, count, scratch_at(spilled, 0 + blockIdx.y * 1), [&](u32 row) {
const auto words0 = load<2>(s_array + row * 2 + 0);
const float v1 = from_bits(words0.at[0]);
const float v2 = from_bits(words0.at[1]);
return Alone<Grid1>{{v1, v2}};
});
}

extern "C" __global__ void __launch_bounds__(128, 2) train_main(u32 capacity, const u32 *live, u32 *__restrict__ scratch, const u32 *__restrict__ s_array, u32 s_array_rows, const u32 *__restrict__ s_array1, u32 s_array1_rows, const u32 *__restrict__ s_tables, u32 s_tables_rows, const u32 *__restrict__ s_parameters, u32 s_parameters_rows, u32 *__restrict__ s_state, u32 s_state_rows, u32 *__restrict__ s_gradients, u32 s_gradients_rows) {
const u32 count = live_rows(capacity, live);
u32 *const spilled = scratch + 0;
Gradients gradients = {s_gradients, from_bits(s_state[18]), s_state + 0, false};
if (blockIdx.x * 128 >= count) return;
make_resident<16, 16, 128>(dynamic_shared + 0, s_parameters, Matrix{/*=*/2560, 16, 16, false, /*=*/0});
make_resident<1, 16, 128>(dynamic_shared + 128, s_parameters, Matrix{/*=*/2816, 1, 16, false, /*=*/0});
constexpr u32 ARENA = 1024;
u32 *const arenas = dynamic_shared + 256, *const arena = arenas + warp() * ARENA;
publish();
Outer<1, 16, false, 4, 1, 1> sums0;
Outer<16, 16, false, 4, 1, 1> sums1;
u32 total0 = 0;
float total1 = 0;
for_each_batch<128>(count, [&](u32 row, bool alive, u32 warp_row) INLINED {
const auto words0 = load<2>(s_array + row * 2 + 0);
const float v1 = from_bits(words0.at[0]);
if (alive) store<1>(scratch_at(spilled, 2, row, 1), {to_bits(v1)});
const float v2 = from_bits(words0.at[1]);
if (alive) store<1>(scratch_at(spilled, 3, row, 1), {to_bits(v2)});
const auto words1 = load<1>(s_array1 + row * 1 + 0);
const float v3 = from_bits(words1.at[0]);
const bool v4 = true;
const float v11 = 0e0f;
const float v12 = 1e0f;
const auto features1_0 = load<1>(scratch_at(spilled, 0, row, 1));
const float v7 = from_half(features1_0.at[0]);
const float v8 = from_high_half(features1_0.at[0]);
const auto features1_1 = load<1>(scratch_at(spilled, 1, row, 1));
const float v9 = from_half(features1_1.at[0]);
const float v10 = from_high_half(features1_1.at[0]);
pack<1>(arena + 0 * UNIT_WORDS, {v7, v8, v9, v10, v11, v11, v11, v11, v11, v11, v11, v11, v11, v11, v11, v11}, alive);
const auto fetched1 = fetch<16>(arena + 0 * UNIT_WORDS);
const auto t1 = warpgroup_dense<16, 1>(Resident<16, false>{{dynamic_shared + 0}}, s_parameters, Matrix{/*=*/2560, 16, 16, false, /*=*/0}, fetched1, Relu{}, [&](int u, const Sums (&sums)[2]) {  });
park(arena + 1 * UNIT_WORDS, t1);
float row2[1];
const auto t2 = warpgroup_dense<1, 1>(Resident<1, false>{{dynamic_shared + 128}}, s_parameters, Matrix{/*=*/2816, 1, 16, false, /*=*/0}, t1, [](float sum) { return sum; }, [&](int u, const Sums (&sums)[2]) { unpack(arena + 2 * UNIT_WORDS, u, sums, row2); });
const float v18 = row2[0];
const bool v19 = is_finite(v1);
const bool v20 = v4 & v19;
const bool v21 = is_finite(v2);
const bool v22 = v20 & v21;
const u32 v23 = 0u;
const u32 v24 = 2143289344u;
const u32 v25 = v22 ? v23 : v24;
const float v26 = v18 - v3;
const float v27 = v26 * v26;
const u32 v28 = to_bits(v27);
const u32 v29 = v28 | v25;
const float v30 = from_bits(v29);
const u32 v32 = 16u;
const u32 v33 = v22 ? v23 : v32;
const u32 v34 = v23 | v33;
const bool v35 = is_finite(v3);
const bool v36 = v4 & v35;
const u32 v37 = 8u;
const u32 v38 = v36 ? v23 : v37;
const u32 v39 = v34 | v38;
const bool v40 = is_finite(v18);
const bool v41 = v4 & v40;
const u32 v42 = 4u;
const u32 v43 = v41 ? v23 : v42;
const u32 v44 = v39 | v43;
const bool v45 = is_finite(v30);
const bool v46 = v4 & v45;
const u32 v47 = 2u;
const u32 v48 = v46 ? v23 : v47;
const u32 v49 = v44 | v48;
const u32 v50 = v46 ? v23 : v49;
if (alive) total0 |= v50;
const auto words2 = load<1>(s_state + /*=*/3);
const float v51 = from_bits(words2.at[0]);
const float v52 = v30 * v51;
if (alive) total1 += v52;
const auto words3 = load<1>(s_state + /*=*/13);
const float v53 = from_bits(words3.at[0]);
const float v54 = v53 * v26;
const float v55 = v54 + v54;
pack<1>(arena + 2 * UNIT_WORDS, {v55}, alive);
publish();
sums0.add(arenas + 2 * UNIT_WORDS, arenas + 1 * UNIT_WORDS, ARENA);
const auto fetched2 = fetch<1>(arena + 2 * UNIT_WORDS);
const auto fetched3 = fetch<16>(arena + 1 * UNIT_WORDS);
const auto t4 = warpgroup_dense<16, 1>(Resident<1, true>{{dynamic_shared + 128}}, s_parameters, Matrix{/*=*/2816, 1, 16, false, /*=*/0}, fetched2, ReluBackward{}, [&](int u, const Sums (&sums)[2]) {  }, fetched3);
park(arena + 3 * UNIT_WORDS, t4);
publish();
sums1.add(arenas + 3 * UNIT_WORDS, arenas + 0 * UNIT_WORDS, ARENA);
publish();
float row5[16];
const auto t5 = warpgroup_dense<16, 1>(Resident<16, true>{{dynamic_shared + 0}}, s_parameters, Matrix{/*=*/2560, 16, 16, false, /*=*/0}, t4, [](float sum) { return sum; }, [&](int u, const Sums (&sums)[2]) { unpack(arena + 0 * UNIT_WORDS, u, sums, row5); });
const float v63 = row5[0];
const float v64 = row5[1];
const float v65 = row5[2];
const float v66 = row5[3];
if (alive) store<2>(scratch_at(spilled, 4, row, 2), {to_bits(v63), to_bits(v64)});
if (alive) store<2>(scratch_at(spilled, 6, row, 2), {to_bits(v65), to_bits(v66)});
});
sums0.flush(gradients, Matrix{/*=*/2816, 1, 16, false, /*=*/0});
sums1.flush(gradients, Matrix{/*=*/2560, 16, 16, false, /*=*/0});
reduce_int_or(s_state + /*=*/0, total0);
reduce_sum(s_state + /*=*/2, total1);
}

extern "C" __global__ void __launch_bounds__(1024, 1) train_scatter_privatised2(u32 capacity, const u32 *live, u32 *__restrict__ scratch, const u32 *__restrict__ s_array, u32 s_array_rows, const u32 *__restrict__ s_array1, u32 s_array1_rows, const u32 *__restrict__ s_tables, u32 s_tables_rows, const u32 *__restrict__ s_parameters, u32 s_parameters_rows, u32 *__restrict__ s_state, u32 s_state_rows, u32 *__restrict__ s_gradients, u32 s_gradients_rows) {
const u32 count = live_rows(capacity, live);
u32 *const spilled = scratch + 0;
Gradients gradients = {s_gradients, from_bits(s_state[18]), s_state + 0, false};
const Scatter<Grid2, 1> scatter = {scratch_at(spilled, 2), capacity, count, /*=*/0, {0x0u}, gradients};
scatter_privatised(scatter, LEVELS2);
}

extern "C" __global__ void __launch_bounds__(256, 1) train_scatter2(u32 capacity, const u32 *live, u32 *__restrict__ scratch, const u32 *__restrict__ s_array, u32 s_array_rows, const u32 *__restrict__ s_array1, u32 s_array1_rows, const u32 *__restrict__ s_tables, u32 s_tables_rows, const u32 *__restrict__ s_parameters, u32 s_parameters_rows, u32 *__restrict__ s_state, u32 s_state_rows, u32 *__restrict__ s_gradients, u32 s_gradients_rows, u32 first_binned, u32 binned_levels) {
const u32 count = live_rows(capacity, live);
u32 *const spilled = scratch + 0;
Gradients gradients = {s_gradients, from_bits(s_state[18]), s_state + 0, false};
const Scatter<Grid2, 1> scatter = {scratch_at(spilled, 2), capacity, count, /*=*/0, {0x0u}, gradients};
const u32 level = 2 - 1 - binned_levels - blockIdx.y;
scatter_direct<2>(scatter, LEVELS2, level < first_binned ? level : level + binned_levels);
}
