// Adds the gradients of a grid's features to those of its vertices. A workgroup does one task, of one of two kinds.
//
// The tasks of `privatised.wgsl` are bound by a core's arithmetic, and those of `direct.wgsl` by the atomics of the
// shared cache. So they are dealt in turn, and run at the same time. The privatised ones are the longer, and are all
// among the first `params.mixed_tasks`. The direct ones go level by level, so that few levels are in the cache at once.

@compute @workgroup_size($THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3u) {
    var task = group.x;
#if PRIVATISED
    let privatised = privatised_before(task);
    if privatised_before(task + 1u) > privatised {
        scatter_privatised(privatised, thread);
        return;
    }
    task -= privatised;
#endif
#if DIRECT
    scatter_direct(task, thread);
#endif
}

#if PRIVATISED
fn privatised_before(task: u32) -> u32 {
    return min(task, params.mixed_tasks) * params.owners * params.owner_shares / params.mixed_tasks;
}
#endif
