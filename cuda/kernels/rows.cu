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
