// Cooperative matrices. `coopLoadT` and `coopStoreT` are row-major, and strides count elements of the array: quads.

const TILE = $TILE;
const TILE_QUADS = TILE / 4u;

alias Left = $MATRIX<f16, A>;
alias Right = $MATRIX<f16, B>;
alias Sums = $MATRIX<f32, C>;

struct Invocation {
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(subgroup_size) lanes: u32,
}
