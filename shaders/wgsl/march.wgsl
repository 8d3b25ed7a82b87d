// Lists each ray's samples, in two launches with a scan between them.
//
// A training step has too few rays to fill a GPU with a thread each, so 32 lanes share a ray. In the first launch a
// lane owns words of 32 intervals, and marks the samples in them. In the second it owns one bit of each word, so that
// neighbouring lanes write neighbouring samples.

const RAYS = $THREADS / 32u;

fn load_ray(ray: u32) -> Ray {
    let at = params.rays_at + 2u * (params.first + ray);
    return make_ray(rays[at], rays[at + 1u]);
}

#if OCCUPANCY
var<workgroup> found: array<atomic<u32>, RAYS>;

// Returns how many samples the lane marked.
fn mark(index: u32, lane: u32) -> u32 {
    let ray = load_ray(index);
    var count = 0u;
    for (var word = lane; word < params.ray_words; word += 32u) {
        var mask = 0u;
        var step = 32u * word;
        while step < min(32u * word + 32u, ray.steps) {
            let next = probe(ray, step);
            mask |= u32(next == step) << (step % 32u);
            step = max(next, step + 1u);
        }
        masks[index * params.ray_words + word] = mask;
        count += countOneBits(mask);
    }
    return count;
}
#else
fn expand(index: u32, lane: u32) {
    let span = spans[params.spans_at + params.first + index];
    let ray = load_ray(index);
    var written = 0u;
    for (var word = 0u; word < params.ray_words && written < span.y; word++) {
        let mask = masks[index * params.ray_words + word];
        let rank = written + countOneBits(mask & ((1u << lane) - 1u));
        if ((mask >> lane) & 1u) != 0u && rank < span.y {
            let sample = interval(ray, 32u * word + lane);
            let at = params.samples_at + 3u * (span.x + rank);
            samples[at] = to_bits(sample.middle);
            samples[at + 1u] = to_bits(sample.length);
            samples[at + 2u] = params.first + index;
        }
        written += countOneBits(mask);
    }
}
#endif

@compute @workgroup_size($THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
) {
    let live_rays = live_rows();
    let lane_group = thread / 32u;
    let lane = thread % 32u;
    for (var first = group.x * RAYS; first < live_rays; first += groups.x * RAYS) {
        let ray = first + lane_group;
#if OCCUPANCY
        if lane == 0u {
            atomicStore(&found[lane_group], 0u);
        }
        workgroupBarrier();
        if ray < live_rays {
            atomicAdd(&found[lane_group], mark(ray, lane));
        }
        workgroupBarrier();
        if ray < live_rays && lane == 0u {
            counts[params.first + ray] = atomicLoad(&found[lane_group]);
        }
#else
        if ray < live_rays {
            expand(ray, lane);
        }
#endif
    }
}
