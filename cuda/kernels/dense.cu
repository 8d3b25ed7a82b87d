// Dense layers of any width, in f32. Those in f16 are in matrix.cu and wide.cu.
//
// A block of BATCH threads owns as many rows, a thread to a row. Its tiles lie in its own piece of global memory,
// column after column, so a warp's accesses are contiguous. All lanes take part in `dense`, and all threads of the
// block in `outer`; nothing else reads another thread's row.

constexpr u32 BATCH = 128;

struct Tile {
    u32 *columns;
    u32 width;

    METHOD float &own(u32 column) const { return reinterpret_cast<float *>(columns)[column * BATCH + threadIdx.x]; }
};

// A dead row is zero.
template <int WIDTH> DEVICE void pack(const Tile &tile, const float (&row)[WIDTH], bool alive) {
    UNROLL for (int column = 0; column < WIDTH; column++) tile.own(column) = alive ? row[column] : 0.0f;
}

// output = then(0, others...), element by element.
template <class Then, class... Others> DEVICE void map(const Tile &output, Then then, Others... others) {
    for (u32 column = 0; column < output.width; column++) output.own(column) = then(0.0f, others.own(column)...);
}

// A warp stages 32 outputs' weights for 16 inputs at a time, so that one broadcast load feeds four multiplications.
static __device__ __noinline__ void multiply(Tile output, const u32 *parameters, Matrix matrix, bool transposed, Tile input) {
    constexpr u32 DEPTH = 16;
    u32 *stage = dynamic_shared + warp() * DEPTH * WARP;
    for (u32 first = 0; first < output.width; first += WARP) {
        float sums[WARP] = {};
        for (u32 start = 0; start < input.width; start += DEPTH) {
            __syncwarp();
            UNROLL_BY(4) for (u32 k = 0; k < DEPTH; k++) {
                const u32 to = first + lane(), from = start + k;
                stage[k * WARP + lane()] = to_bits(transposed ? matrix.at(parameters, from, to) : matrix.at(parameters, to, from));
            }
            __syncwarp();
            UNROLL_BY(2) for (u32 k = 0; k < min(DEPTH, input.width - start); k++) {
                const float x = input.own(start + k);
                const auto weights = load<WARP>(stage + k * WARP);
                UNROLL for (u32 n = 0; n < WARP; n++) sums[n] = fmaf(from_bits(weights.at[n]), x, sums[n]);
            }
        }
        UNROLL for (u32 n = 0; n < WARP; n++) {
            if (first + n < output.width) output.own(first + n) = sums[n];
        }
    }
}

// output = then(matrix · input + bias, others...)
template <class Then, class... Others>
DEVICE void dense(const Tile &output, const u32 *parameters, const Matrix &matrix, bool transposed, const Tile &input, Then then, Others... others) {
    multiply(output, parameters, matrix, transposed, input);
    UNROLL_BY(4) for (u32 column = 0; column < output.width; column++) {
        output.own(column) = then(output.own(column) + matrix.bias_at(parameters, column), others.own(column)...);
    }
}

// Adds Σ left · rightᵀ over the block's rows to the matrix's gradient, 32 × 32 weights at a time. Lane x of warp y sums
// column x of 8 rows. The bias is the weight of a column of ones after the last.
static __device__ __noinline__ void outer(Gradients &gradients, Matrix matrix, Tile left, Tile right) {
    constexpr u32 PITCH = BATCH + 4, HIGH = WARP * WARP / BATCH;
    u32 *lefts = dynamic_shared, *rights = dynamic_shared + WARP * PITCH;
    for (u32 top = 0; top < matrix.rows; top += WARP) {
        for (u32 edge = 0; edge < matrix.columns + matrix.has_bias; edge += WARP) {
            __syncthreads();
            for (u32 i = 0; i < WARP; i++) {
                lefts[i * PITCH + threadIdx.x] = to_bits(top + i < left.width ? left.own(top + i) : 0.0f);
                rights[i * PITCH + threadIdx.x] = to_bits(edge + i < right.width ? right.own(edge + i) : 1.0f);
            }
            __syncthreads();
            float sums[HIGH] = {};
            for (u32 row = 0; row < BATCH; row += 4) {
                const auto b = load<4>(rights + lane() * PITCH + row);
                UNROLL for (u32 y = 0; y < HIGH; y++) {
                    const auto a = load<4>(lefts + (warp() * HIGH + y) * PITCH + row);
                    UNROLL for (int i = 0; i < 4; i++) sums[y] = fmaf(from_bits(a.at[i]), from_bits(b.at[i]), sums[y]);
                }
            }
            UNROLL for (u32 y = 0; y < HIGH; y++) {
                const u32 row = top + warp() * HIGH + y, column = edge + lane();
                if (row >= matrix.rows) continue;
                if (column < matrix.columns) gradients.add(matrix.offset + row * matrix.columns + column, {sums[y]});
                if (column == matrix.columns && matrix.has_bias) gradients.add(matrix.bias + row, {sums[y]});
            }
        }
    }
    __syncthreads();
}
