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
