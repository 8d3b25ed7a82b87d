// Marches, evaluates and blends the queued rays, with no sample in memory.
//
// A thread that owns a row owns one ray at a time, and takes the next from the queue when that ends, so batches stay
// full. In each round it looks for a sample, the kernel's generated `steps` turn `arguments` into `results`, and it
// blends them. With cooperative matrices, the lanes of a subgroup go round together.

const WIDTH = $WIDTH;

// A lane that finds no sample in this many probes sits the round out, so as not to hold up the others.
const PATIENCE = $PATIENCE;

var<private> arguments: array<f32, 8>;
var<private> results: array<f32, WIDTH>;

struct Progress {
    ray: Ray,
    index: u32,
    step: u32,
    depth: f32,
    blend: array<f32, WIDTH>,
}

var<private> current: Progress;
var<private> has_ray: bool;

// Returns whether there was a ray left.
fn take_ray() -> bool {
    let place = atomicAdd(&queue[TAKEN], 1u);
    if place >= atomicLoad(&queue[QUEUED]) {
        return false;
    }
    let at = queue_entry(place);
    var front: vec4u;
    var back: vec4u;
    #repeat word 4u
        front[word] = atomicLoad(&queue[at + word]);
        back[word] = atomicLoad(&queue[at + 4u + word]);
    #end
    let index = atomicLoad(&queue[at + 8u]);
    current = Progress(make_ray(front, back), index, atomicLoad(&queue[at + 9u]), 0.0, array<f32, WIDTH>());
    return true;
}

// Returns whether `current.step` is now a sample.
fn seek() -> bool {
    for (var attempt = 0u; attempt < PATIENCE && current.step < current.ray.steps; attempt++) {
        let next = probe(current.ray, current.step);
        if next == current.step {
            return true;
        }
        current.step = next;
    }
    return false;
}

fn blend_sample() {
    let thickness = clamp_thickness(results[0]);
    let weight = exp(-current.depth) * opacity(thickness);
    results[0] = 1.0;
    #repeat column $WIDTH
        current.blend[column] += weight * results[column];
    #end
    current.depth += thickness;
    current.step = select(current.ray.steps, current.step + 1u, exp(-current.depth) >= params.cutoff);
}

fn any_lane(flag: bool) -> bool {
#if MATRIX
    return subgroupAny(flag);
#else
    return flag;
#endif
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation, @builtin(workgroup_id) group: vec3u) {
    // There need be no more threads than rays.
    if group.x * ROWS >= atomicLoad(&queue[QUEUED]) {
        return;
    }
    enter(invocation);
    batch = group.x * ROWS;
    var working = owns_row;
    while any_lane(working) {
        if working && !has_ray {
            has_ray = take_ray();
            working = has_ray;
        }
        let found = has_ray && seek();
        if any_lane(found) {
            let sample = interval(current.ray, current.step);
            let p = point_on(current.ray, sample.middle);
            let d = current.ray.direction;
            arguments = array(p.x, p.y, p.z, d.x, d.y, d.z, sample.middle, sample.length);
            steps(0u, found);
        }
        if found {
            blend_sample();
        }
        if has_ray && current.step >= current.ray.steps {
            #repeat column $WIDTH
                blends[params.blends_at + current.index * WIDTH + column] = current.blend[column];
            #end
            has_ray = false;
        }
    }
}
