// Marches, evaluates and blends the queued rays, with no sample in memory.
//
// A lane group owns one ray at a time, and takes the next from the queue when that ends, so batches stay full. In each
// round its members look at consecutive intervals until one finds a sample, the kernel's generated `steps` turn
// `arguments` into `results`, and the lane group blends them. A frame lasts as many rounds as its longest ray, which is
// why lane groups pay.

const WIDTH = $WIDTH;

// A lane group that finds no sample in this many attempts sits the round out, so as not to hold up the others.
const PATIENCE = 8u;

const NO_SAMPLE = 0xffffffffu;

var<private> arguments: array<f32, 8>;
var<private> results: array<f32, WIDTH>;

struct Progress {
    ray: Ray,
    index: u32,
    // The first interval that has not been looked at.
    step: u32,
    depth: f32,
}

var<private> current: Progress;
var<private> has_ray: bool;

// Over this member's samples. FXC cannot write to a computed index of an array that is in a struct.
var<private> blended: array<f32, WIDTH>;

// Whether any of the threads that have to call `steps` together raises the flag. They all must call.
#if BARRIERS
var<workgroup> vote: atomic<u32>;

fn any_row(flag: bool) -> bool {
    atomicStore(&vote, 0u);
    workgroupBarrier();
    if flag {
        atomicStore(&vote, 1u);
    }
    return workgroupUniformLoad(&vote) != 0u;
}
#else
fn any_row(flag: bool) -> bool {
    return any_lane_group(flag);
}
#endif

fn has_intervals() -> bool {
    return has_ray && current.step < current.ray.steps;
}

// Not a loop: where one writes a vector's components, FXC must unroll it and every loop around it.
fn queued_vector(at: u32) -> vec4u {
    return vec4u(atomicLoad(&queue[at]), atomicLoad(&queue[at + 1u]), atomicLoad(&queue[at + 2u]), atomicLoad(&queue[at + 3u]));
}

fn take_ray(wanted: bool, queued: u32) {
    var place = 0u;
    if wanted && member == 0u {
        place = atomicAdd(&queue[TAKEN], 1u);
    }
    place = lane_group_max(place);
    if !wanted || place >= queued {
        return;
    }
    let at = queue_entry(place);
    let ray = make_ray(queued_vector(at), queued_vector(at + 4u));
    current = Progress(ray, atomicLoad(&queue[at + 8u]), atomicLoad(&queue[at + 9u]), 0.0);
    blended = array<f32, WIDTH>();
    has_ray = true;
}

// The interval that this member is to sample in this round, if any.
fn seek() -> u32 {
    var found = NO_SAMPLE;
    var seeking = has_intervals();
    for (var attempt = 0u; attempt < PATIENCE && any_lane_group(seeking); attempt++) {
        let step = current.step + member;
        var next = current.step;
        if seeking && step < current.ray.steps {
            next = probe(current.ray, step);
            found = select(found, step, next == step);
            next = max(next, step + 1u);
        }
        current.step = lane_group_max(next);
        seeking = lane_group_max(u32(found != NO_SAMPLE)) == 0u && has_intervals();
    }
    return found;
}

fn blend_samples(has_sample: bool) {
    let thickness = select(0.0, clamp_thickness(results[0]), has_sample);
    let depths = prefix(thickness);
    let transmittance = exp(-(current.depth + depths.before));
    if has_sample && transmittance >= params.cutoff {
        let weight = transmittance * opacity(thickness);
        results[0] = 1.0;
        #repeat column $WIDTH
            blended[column] += weight * results[column];
        #end
    }
    current.depth += depths.total;
    current.step = select(current.ray.steps, current.step, exp(-current.depth) >= params.cutoff);
}

fn finish_ray(has_ended: bool) {
    #repeat column $WIDTH
        let total = prefix(blended[column]).total;
        if has_ended && member == column % LANES {
            blends[params.blends_at + current.index * WIDTH + column] = total;
        }
    #end
    has_ray = has_ray && !has_ended;
}

@compute @workgroup_size(THREADS)
fn main(
    invocation: Invocation,
#if LANE_APART
    @builtin(subgroup_invocation_id) lane: u32,
#endif
    @builtin(workgroup_id) group: vec3u,
) {
    let queued = atomicLoad(&queue[QUEUED]);
    enter(invocation);
#if MATRICES
    member = invocation.lane % LANES;
#endif
#if LANE_APART
    member = lane % LANES;
#endif
    batch = group.x * ROWS;
    // There need be no more lane groups than rays.
    var working = owns_row && group.x * (ROWS / LANES) < queued;
    while any_row(working) {
        take_ray(working && !has_ray, queued);
        working = has_ray;
        // Every queued ray has this bound. Setting it anew saves a register across `steps`.
        current.ray.steps = params.max_steps;
        let step = seek();
        if any_row(step != NO_SAMPLE) {
            let sample = interval(current.ray, select(step, 0u, step == NO_SAMPLE));
            let p = point_on(current.ray, sample.middle);
            let d = current.ray.direction;
            arguments = array(p.x, p.y, p.z, d.x, d.y, d.z, sample.middle, sample.length);
            steps(0u, step != NO_SAMPLE);
            blend_samples(step != NO_SAMPLE);
        }
        let has_ended = has_ray && !has_intervals();
        if any_lane_group(has_ended) {
            finish_ray(has_ended);
        }
    }
}
