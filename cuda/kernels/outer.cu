// The gradients of weights, as a launch of its own, for networks whose sums do not fit a block's registers.
//
// The row kernel has spilled both operands of each product (matrix.cu). Block (x, y) sums the y-th piece of a matrix,
// at most 128 × 128, over the x-th share of the rows. It takes 64 rows at a time, and fetches the next while it
// multiplies. Warp w fetches unit w of both operands.

struct Piece {
    Matrix matrix;
    // The scratch columns where the operands start, and the piece's first row and column, in units.
    u32 left, right, top, edge;
};

DEVICE void outer_piece(Gradients &gradients, const Piece &piece, u32 *spilled, u32 count) {
    constexpr u32 SIDE = 8, GROUPS = 2, ARENA = 2 * SIDE * UNIT_WORDS;
    const Matrix &matrix = piece.matrix;
    const u32 groups = (count + WARP - 1) / WARP;
    Tile<16> next[GROUPS][2];
    const auto fetch_from = [&](u32 first) {
    UNROLL for (u32 g = 0; g < GROUPS; g++) {
            UNROLL for (int side = 0; side < 2; side++) {
                const u32 width = units(side ? matrix.columns : matrix.rows);
                const u32 unit = (side ? piece.edge : piece.top) + warp();
                const u32 *from = scratch_at(spilled, side ? piece.right : piece.left, WARP * (first + g), width * (UNIT_WORDS / WARP));
                const bool exists = first + g < groups && unit < width;
                next[g][side] = exists ? unspill<16>(from + unit * UNIT_WORDS) : Tile<16>{};
            }
        }
    };

    Outer<16 * SIDE, 16 * SIDE, PIECES_HAVE_BIAS, SIDE, 4, 2> sums;
    if (blockIdx.x * GROUPS >= groups) return;
    fetch_from(blockIdx.x * GROUPS);
    for (u32 first = blockIdx.x * GROUPS; first < groups; first += gridDim.x * GROUPS) {
        UNROLL for (u32 g = 0; g < GROUPS; g++) {
            UNROLL for (int side = 0; side < 2; side++) {
                park(dynamic_shared + g * ARENA + (side * SIDE + warp()) * UNIT_WORDS, next[g][side]);
            }
        }
        __syncthreads();
        fetch_from(first + gridDim.x * GROUPS);
        sums.add_groups<GROUPS>(dynamic_shared, dynamic_shared + SIDE * UNIT_WORDS, ARENA);
        __syncthreads();
    }
    sums.flush(gradients, matrix, 16 * piece.top, 16 * piece.edge);
}
