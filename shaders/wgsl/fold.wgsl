// Carries y = factor · y + term along each ray. A thread owns one channel of one ray.

@compute @workgroup_size($THREADS)
fn main(@builtin(global_invocation_id) thread: vec3u, @builtin(num_workgroups) groups: vec3u) {
    let items = live_rows() * params.channels;
    for (var item = thread.x; item < items; item += groups.x * $THREADS) {
        let span = cut_span(spans[params.spans_at + item / params.channels], params.samples);
        let channel = item % params.channels;
        var y = params.start;
        for (var i = 0u; i < span.y; i++) {
            let sample = span.x + select(i, span.y - 1u - i, params.reversed != 0u);
            let term = params.values_at + sample * params.stride + channel;
#if PARTIALS
            partials[params.partials_at + sample * params.channels + channel] = y;
#endif
#if AFFINE
            y *= values[term + params.channels];
#endif
            y += values[term];
        }
        totals[params.totals_at + item] = y;
    }
}
