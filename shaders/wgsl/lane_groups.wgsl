// The entry point of a kernel in which a lane group (`lane_group.wgsl`) owns one of `items()` items at a time, and
// calls `visit` for it. Shuffles need every lane, so a group without an item visits the last one as not live.

// naga writes HLSL that DXC refuses unless a subgroup's built-ins are arguments of their own, outside any struct.
@compute @workgroup_size($THREADS)
fn main(
#if SUBGROUPS
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(subgroup_size) lanes: u32,
#else
    @builtin(local_invocation_index) thread: u32,
#endif
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
) {
#if SUBGROUPS
    let thread = subgroup * lanes + lane;
#endif
    const LANE_GROUPS = $THREADS / LANES;
    member = thread % LANES;
    let count = items();
    for (var first = group.x * LANE_GROUPS; first < count; first += groups.x * LANE_GROUPS) {
        visit(min(first + thread / LANES, count - 1u), first + thread / LANES < count);
    }
}
