// Dense layers on tensor cores, for tiles that are too wide for a warp's registers.
//
// A warp owns 32 rows, as in matrix.cu, but keeps its tiles in global memory, in the layout of `spill`. Each lane reads
// back only the fragments that it wrote, as the left operands of a product. Weights pass through shared memory, where a
// team of TEAM warps shares them: one warp, or the whole block. All of a team's threads take part in every function.

template <int WIDTH> struct Stored {
    u32 *fragments;

    // UNITS units from `first` on. Those past the last repeat it.
    template <int UNITS> METHOD Tile<16 * UNITS> slice(int first) const {
        Tile<16 * UNITS> tile;
        UNROLL for (int u = 0; u < UNITS; u++) {
            const auto unit = unspill<16>(fragments + min(first + u, units(WIDTH) - 1) * UNIT_WORDS);
            UNROLL for (int m = 0; m < 2; m++) tile.at[u][m] = unit.at[0][m];
        }
        return tile;
    }

    METHOD void set(int u, int m, const Fragment &fragment) const { store(fragments + u * UNIT_WORDS + m * FRAGMENT_WORDS + 4 * lane(), fragment); }
};

// A tile's unrounded elements, column after column, on their way to the lanes that own their rows.
struct Columns {
    u32 *words;

    METHOD void operator()(int u, const Sums (&sums)[2]) const {
        UNROLL for (int m = 0; m < 2; m++) {
            UNROLL for (int i = 0; i < 8; i++) words[(16 * u + column_of(i)) * WARP + 16 * m + row_of(i)] = to_bits(sums[m].at[i]);
        }
    }

    METHOD float operator[](int column) const { return from_bits(words[column * WARP + lane()]); }
};

// `stage` is a unit of shared memory. A dead row is zero.
template <int WIDTH> DEVICE void pack_stored(Stored<WIDTH> tile, u32 *stage, const float (&row)[WIDTH], bool alive) {
    UNROLL for (int u = 0; u < units(WIDTH); u++) {
        pack<1>(stage, row, alive, u);
        UNROLL for (int m = 0; m < 2; m++) tile.set(u, m, load_left<false>(Parked{stage}, m, 0));
    }
}

// As `make_tile`, but `start(first, sums)` begins STEP units at once.
template <int STEP, int WIDTH, class Start, class Then, class Also, class... Others>
DEVICE void make_stored(Stored<WIDTH> tile, Start start, Then then, Also also, Others... others) {
    __syncwarp();
    UNROLL_BY(1) for (int first = 0; first < units(WIDTH); first += STEP) {
        Sums sums[STEP][2] = {};
        start(first, sums);
        const auto finish_with = [&](const auto &...slices) INLINED {
            UNROLL for (int step = 0; step < STEP; step++) {
                const int u = first + step;
                if (units(WIDTH) % STEP != 0 && u >= units(WIDTH)) continue;
                UNROLL for (int m = 0; m < 2; m++) tile.set(u, m, finish<WIDTH>(sums[step][m], u, then, slices.at[step][m]...));
                also(u, sums[step]);
            }
        };
        // All loads come first, since none can pass a store.
        finish_with(others.template slice<STEP>(first)...);
    }
    __syncwarp();
}

DEVICE void sync_team() { TEAM == 1 ? __syncwarp() : __syncthreads(); }

// Adds the products for STEP units of the output, from `first` on. It takes DEPTH units of the input at a time, and
// fetches the next while it multiplies. The team shares out the fetching of weights, through the halves of `stage` in turn.
template <int WIDTH, int STEP, int INPUTS>
DEVICE void multiply_stored(Sums (&sums)[STEP][2], int first, u32 *stage, Streamed<INPUTS> weights, Stored<INPUTS> input) {
    constexpr int SHARE = (STEP + TEAM - 1) / TEAM, HALF_WORDS = DEPTH * SHARE * TEAM * FRAGMENT_WORDS;
    const int own = warp() % TEAM * SHARE;
    Tile<16 * DEPTH> next_input;
    Right next_weights[DEPTH][SHARE];
    const auto fetch_from = [&](int k) INLINED {
        UNROLL for (int d = 0; d < DEPTH; d++) {
            UNROLL for (int n = 0; n < SHARE; n++) next_weights[d][n] = weights.fragment(min(first + own + n, units(WIDTH) - 1), min(k + d, units(INPUTS) - 1));
        }
        next_input = input.template slice<DEPTH>(k);
    };

    fetch_from(0);
    sync_team();
    UNROLL_BY(1) for (int k = 0; k < units(INPUTS); k += DEPTH) {
        const auto staged = [&](int d, int n) { return stage + k / DEPTH % 2 * HALF_WORDS + (n * DEPTH + d) * FRAGMENT_WORDS + 4 * lane(); };
        UNROLL for (int d = 0; d < DEPTH; d++) {
            UNROLL for (int n = 0; n < SHARE; n++) {
                const u32 *w = next_weights[d][n].at;
                store<4>(staged(d, own + n), {w[0], w[1], w[2], w[3]});
            }
        }
        const auto now = next_input;
        sync_team();
        if (k + DEPTH < units(INPUTS)) fetch_from(k + DEPTH);
        UNROLL for (int d = 0; d < DEPTH; d++) {
            if (units(INPUTS) % DEPTH != 0 && k + d >= units(INPUTS)) break;
            UNROLL for (int n = 0; n < STEP; n++) {
                const auto w = load<4>(staged(d, n));
                UNROLL for (int m = 0; m < 2; m++) multiply_add(sums[n][m], now.at[d][m], {w.at[0], w.at[1], w.at[2], w.at[3]});
            }
        }
    }
}

template <int STEP, int WIDTH, int INPUTS, class... Rest>
DEVICE void dense_stored(Stored<WIDTH> tile, u32 *stage, Streamed<INPUTS> weights, const u32 *parameters, const Matrix &matrix, Stored<INPUTS> input, const Rest &...rest) {
    const auto product = [&](int first, Sums(&sums)[STEP][2]) INLINED {
        UNROLL for (int n = 0; n < STEP; n++) {
            UNROLL for (int i = 0; i < 8; i++) sums[n][0].at[i] = sums[n][1].at[i] = matrix.bias_at(parameters, 16 * (first + n) + column_of(i));
        }
        multiply_stored<WIDTH>(sums, first, stage, weights, input);
    };
    make_stored<STEP>(tile, product, rest...);
}

template <int STEP, int WIDTH, class... Rest> DEVICE void map_stored(Stored<WIDTH> tile, const Rest &...rest) {
    make_stored<STEP>(tile, [](int, Sums(&)[STEP][2]) {}, rest...);
}
