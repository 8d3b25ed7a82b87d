// Adds the gradients of a grid's features to those of its vertices. A workgroup does one task, of one of two kinds.
//
// The tasks of `owned.wgsl` are bound by a core's arithmetic, and those of `direct.wgsl` by the atomics of the shared
// cache. So they are dealt in turn, and run at the same time. The owned ones are the longer, and are all among the first
// `params.mixed_tasks`. The direct ones go level by level, so that few levels are in the cache at once.

@compute @workgroup_size($THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3u) {
    var task = group.x;
#if OWNED
    let owned = owned_before(task);
    if owned_before(task + 1u) > owned {
        scatter_owned(owned, thread);
        return;
    }
    task -= owned;
#endif
#if DIRECT
    scatter_direct(task, thread);
#endif
}

#if OWNED
fn owned_before(task: u32) -> u32 {
    return min(task, params.mixed_tasks) * params.owners * params.owner_shares / params.mixed_tasks;
}
#endif
