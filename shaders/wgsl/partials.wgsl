// Adds up the partial sums of outer products, and adds them to the matrices' gradients.
//
// Slice `s` of `partials` sums batches `s`, `s + params.slices`, ... of `params.batch` rows, and is unwritten if there
// are none. In it, each matrix is row-major and padded. A workgroup row (y) owns a matrix, a workgroup `VECTORS` vec4s
// of it at a time, and a thread one of those vec4s in every so many slices.

const VECTORS = $VECTORS;
const SHARES = $THREADS / VECTORS;

var<workgroup> shares: array<vec4f, $THREADS>;

fn gradient_factor() -> f32 {
#if FACTOR_BESIDE_FAULT
    return from_bits(atomicLoad(&fault[params.fault_at + params.factor_column]));
#else
    return factor[params.factor_at + params.factor_column];
#endif
}

@compute @workgroup_size($THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
) {
    let job = params.jobs[group.y];
    let slices = min(params.slices, (live_rows() + params.batch - 1u) / params.batch);
    let vectors = job.rows * job.pitch;
    for (var first = group.x * VECTORS; first < vectors; first += groups.x * VECTORS) {
        var sum = vec4f();
        let vector = job.first + min(first + thread % VECTORS, vectors - 1u);
        for (var slice = thread / VECTORS; slice < slices; slice += SHARES) {
            sum += partials[slice * params.slice_vectors + vector];
        }
        shares[thread] = sum;
        workgroupBarrier();

        // Now a thread owns one word.
        let word = 4u * first + thread;
        let row = word / (4u * job.pitch);
        let column = word % (4u * job.pitch);
        if thread < 4u * VECTORS && row < job.rows && column < job.columns && slices > 0u {
            var total = 0.0;
            for (var share = 0u; share < SHARES; share++) {
                total += shares[share * VECTORS + thread / 4u][thread % 4u];
            }
            total *= gradient_factor();
            add_to_sums(params.sums_at + job.offset + row * job.columns + column, total);
            if !is_finite(total) {
                atomicOr(&fault[params.fault_at + params.fault_column], 1u);
            }
        }
        workgroupBarrier();
    }
}
