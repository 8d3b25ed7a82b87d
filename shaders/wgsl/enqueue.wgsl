// Finds each ray's first sample. Rays with one join the queue, and the others are finished. A thread owns a ray.
//
// Most of a ray's way is usually empty space before its first sample. Here, no network waits while it is crossed.

@compute @workgroup_size($THREADS)
fn main(@builtin(global_invocation_id) thread: vec3u) {
    if thread.x >= live_rows() {
        return;
    }
    let index = params.first + thread.x;
    let front = rays[params.rays_at + 2u * index];
    let back = rays[params.rays_at + 2u * index + 1u];
    let ray = make_ray(front, back);
    var step = 0u;
    while step < ray.steps {
        let next = probe(ray, step);
        if next == step {
            break;
        }
        step = next;
    }
    if step >= ray.steps {
        for (var column = 0u; column < params.width; column++) {
            blends[params.blends_at + index * params.width + column] = 0.0;
        }
        return;
    }
    let at = queue_entry(atomicAdd(&queue[QUEUED], 1u));
    #repeat word 4u
        atomicStore(&queue[at + word], front[word]);
        atomicStore(&queue[at + 4u + word], back[word]);
    #end
    atomicStore(&queue[at + 8u], index);
    atomicStore(&queue[at + 9u], step);
}
