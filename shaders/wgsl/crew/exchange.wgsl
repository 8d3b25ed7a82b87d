// What a kernel's dense layers share on a GPU without cooperative matrices. The tiles are those of `thread/tiles.wgsl`.
//
// A thread that multiplied only its own row would load and unpack a weight for each product. So the threads of a crew pool
// their rows, and each member sums a share of the outputs for all of them. The rows' inputs reach the crew through
// `exchange`, a few quads at a turn, and their sums return the same way.

const TURN_QUADS = $TURN_QUADS;

// The padding puts neighbouring members' sums in different banks.
const PITCH = ROWS + 2u;
var<workgroup> exchange: array<vec4f, TURN_QUADS * PITCH>;

// For each of the crew's rows, the thread's share of its sums.
var<private> crew_sums: array<vec4f, $MAX_SPAN>;

// A block is the weights from a quad of inputs to a quad of outputs, as they are stored.
const BLOCK_PARTS = $BLOCK_PARTS;
alias Block = array<vec4u, BLOCK_PARTS>;

// The blocks for the next quad of inputs. Few threads fit a core beside their sums, too few to hide a load.
var<private> next_blocks: array<Block, $MAX_SHARE>;

// Column `i` is what input `i` adds to the outputs.
fn unpack_block(block: Block) -> mat4x4f {
#if HALF
    let low = unpack_pairs(block[0]);
    let high = unpack_pairs(block[1]);
    return mat4x4f(low[0], low[1], high[0], high[1]);
#else
    var columns: mat4x4f;
    #repeat i 4u
        columns[i] = bitcast<vec4f>(block[i]);
    #end
    return columns;
#endif
}

// Unlike `sum + w * x`, this is nothing but fused multiply-adds.
fn add_product(sum: vec4f, w: mat4x4f, x: vec4f) -> vec4f {
    return sum + w[0] * x.x + w[1] * x.y + w[2] * x.z + w[3] * x.w;
}
