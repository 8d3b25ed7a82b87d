// Cooperative matrices. `coopLoadT` and `coopStoreT` are row-major, and strides count elements of the array.

// Places are reckoned in vec4s, and a vec4 is so many elements. Metal's matrices take only arrays of scalars.
#if SCALARS
const VECTOR = 4u;
alias HalfElement = f16;
alias RealElement = f32;
#else
const VECTOR = 1u;
alias HalfElement = vec4<f16>;
alias RealElement = vec4f;
#endif

const TILE = $TILE;
const TILE_VECTORS = TILE / 4u;

alias Left = $MATRIX<f16, A>;
alias Right = $MATRIX<f16, B>;
alias Sums = $MATRIX<f32, C>;

struct Invocation {
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(subgroup_size) lanes: u32,
}
