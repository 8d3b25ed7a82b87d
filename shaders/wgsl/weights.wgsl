// Copies dense layers' weights into the order, padding and precision in which their products read them.
//
// A workgroup row (y) owns a job, and a thread every so many of its words. The copy is a sequence of tiles, inputs
// fastest; so is each tile's content. A word holds one f32, or the f16 weights of two neighbouring inputs.

fn weight(job: Job, output: u32, input: u32) -> f32 {
    if output >= job.outputs || input >= job.inputs {
        return 0.0;
    }
    return parameters[params.parameters_at + job.offset + output * job.output_stride + input * job.input_stride];
}

@compute @workgroup_size($THREADS)
fn main(@builtin(global_invocation_id) thread: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let job = params.jobs[thread.y];
    let line_words = job.tile_inputs / job.per_word;
    for (var word = thread.x; word < job.words; word += groups.x * $THREADS) {
        let line = word / line_words;
        let tile = line / job.tile_outputs;
        let output = tile / job.input_tiles * job.tile_outputs + line % job.tile_outputs;
        let input = tile % job.input_tiles * job.tile_inputs + word % line_words * job.per_word;
        var bits = to_bits(weight(job, output, input));
        if job.per_word == 2u {
            bits = pack_halves(from_bits(bits), weight(job, output, input + 1u));
        }
        weights[job.first + word] = bits;
    }
}
