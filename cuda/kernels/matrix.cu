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
