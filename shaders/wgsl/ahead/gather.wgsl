// Looks a grid up ahead of its kernel. A workgroup owns some rows (x) of one of `gather.wgsl`'s parts (y), and `steps`
// gives their positions. `fetch.wgsl` finds the features.

var<private> results: array<f32, 4>;

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation, @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let rows = live_rows();
    before_rows();
    for (var row = group.x * THREADS + invocation.thread; row < rows; row += groups.x * THREADS) {
        steps(params.first + row, true);
        let features = interpolate_0(vec4f(results[0], results[1], results[2], results[3]), group.y)[0];
        #repeat word $PART_WORDS
            let at = word_index(params.scratch_columns, params.scratch_column, group.y * $PART_WORDS + word, row);
            scratch[4u * params.scratch_start + at] = pack_halves(features[2u * word], features[2u * word + 1u]);
        #end
    }
}
