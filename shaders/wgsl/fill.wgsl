// Clears or copies words. A thread owns every so many words.

@compute @workgroup_size($THREADS)
fn main(@builtin(global_invocation_id) thread: vec3u, @builtin(num_workgroups) groups: vec3u) {
    for (var word = thread.x; word < live_rows(); word += groups.x * $THREADS) {
#if COPY
        destination[params.destination_at + word] = source[params.source_at + word];
#else
        destination[params.destination_at + word] = 0u;
#endif
    }
}
