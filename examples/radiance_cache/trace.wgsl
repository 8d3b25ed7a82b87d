// A path tracer for the unit cube: matte walls, two matte balls, and a lamp in the ceiling. A thread owns a pixel.

override SIDE: u32;

// A point on a surface, and the mean of the light that arrives there, weighted by its cosine.
struct Vertex {
    // The position, then the normal.
    place: array<f32, 6>,
    light: array<f32, 3>,
}

struct Frame {
    number: u32,
    samples: atomic<u32>,
}

@group(0) @binding(0) var<storage, read_write> frame: Frame;
// What the cache is to learn from, and what it is to fill in.
@group(0) @binding(1) var<storage, read_write> samples: array<Vertex>;
@group(0) @binding(2) var<storage, read_write> queries: array<Vertex>;
@group(0) @binding(3) var<storage, read_write> picture: array<vec4f>;

const PI = 3.14159265;
const BOUNCES = 6;
const EYE = vec3f(0.5, 0.5, -1.3);
const LAMP_RADIUS = 0.2;
const LAMP_LIGHT = vec3f(11.0, 10.0, 8.0);

var<private> state: u32;

// Uniform in [0, 1), by PCG (O'Neill 2014).
fn random() -> f32 {
    state = state * 747796405u + 2891336453u;
    let word = ((state >> ((state >> 28u) + 4u)) ^ state) * 277803737u;
    return f32((word ^ (word >> 22u)) >> 8u) / 16777216.0;
}

fn random_direction() -> vec3f {
    let z = 2.0 * random() - 1.0;
    let angle = 2.0 * PI * random();
    return vec3f(sqrt(1.0 - z * z) * vec2f(cos(angle), sin(angle)), z);
}

struct Hit {
    distance: f32,
    position: vec3f,
    normal: vec3f,
    albedo: vec3f,
}

fn nearer_ball(hit: Hit, origin: vec3f, direction: vec3f, ball: vec4f, albedo: vec3f) -> Hit {
    let along = dot(ball.xyz - origin, direction);
    let closest = origin + along * direction - ball.xyz;
    let inside = ball.w * ball.w - dot(closest, closest);
    let distance = along - sqrt(max(inside, 0.0));
    if inside <= 0.0 || distance < 1e-4 || distance > hit.distance {
        return hit;
    }
    let position = origin + distance * direction;
    return Hit(distance, position, (position - ball.xyz) / ball.w, albedo);
}

// The wall through which the ray leaves the cube, or a ball before it.
fn intersect(origin: vec3f, direction: vec3f) -> Hit {
    let exits = abs(step(vec3f(), direction) - origin) / max(abs(direction), vec3f(1e-9));
    let distance = min(exits.x, min(exits.y, exits.z));
    let normal = normalize(select(vec3f(), -sign(direction), exits == vec3f(distance)));
    let side = select(vec3f(0.15, 0.55, 0.2), vec3f(0.7, 0.12, 0.1), normal.x > 0.0);
    var hit = Hit(distance, origin + distance * direction, normal, select(vec3f(0.7), side, abs(normal.x) > 0.5));
    hit = nearer_ball(hit, origin, direction, vec4f(0.3, 0.2, 0.62, 0.2), vec3f(0.8));
    return nearer_ball(hit, origin, direction, vec4f(0.73, 0.14, 0.33, 0.14), vec3f(0.2, 0.35, 0.8));
}

fn look(pixel: vec2u) -> Hit {
    let opening = (vec2f(pixel) + 0.5) / f32(SIDE);
    let origin = vec3f(opening.x, 1.0 - opening.y, 0.0);
    return intersect(origin, normalize(origin - EYE));
}

// The colour of a surface in `light`.
fn shade(hit: Hit, light: vec3f) -> vec4f {
    let is_lamp = hit.normal.y < -0.99 && hit.position.y > 0.99 && length(hit.position.xz - 0.5) < LAMP_RADIUS;
    return vec4f(select(hit.albedo * light, LAMP_LIGHT, is_lamp), 1.0);
}

// What arrives straight from the lamp, by one random point of it.
fn direct_light(hit: Hit) -> vec3f {
    let angle = 2.0 * PI * random();
    let spot = 0.5 + LAMP_RADIUS * sqrt(random()) * vec2f(cos(angle), sin(angle));
    let way = vec3f(spot.x, 1.0, spot.y) - hit.position;
    let distance = max(length(way), 1e-3);
    let direction = way / distance;
    let is_visible = intersect(hit.position, direction).distance > distance - 1e-3;
    let share = max(dot(hit.normal, direction), 0.0) * direction.y * LAMP_RADIUS * LAMP_RADIUS / (distance * distance);
    return select(vec3f(), LAMP_LIGHT * share, is_visible);
}

// All that arrives, by one random path.
fn path_light(first: Hit) -> vec3f {
    var hit = first;
    var light = vec3f();
    var weight = vec3f(1.0);
    for (var bounce = 0; bounce < BOUNCES; bounce++) {
        light += weight * direct_light(hit);
        hit = intersect(hit.position, normalize(1.001 * hit.normal + random_direction()));
        weight *= hit.albedo;
    }
    return light;
}

// Fills the left half of the picture, asks the cache about every pixel, and offers it a random eighth of the paths.
@compute @workgroup_size(8, 8)
fn trace(@builtin(global_invocation_id) thread: vec3u) {
    let index = thread.y * SIDE + thread.x;
    state = index * 0x9e3779b9u + frame.number * 0x85ebca6bu;
    let hit = look(thread.xy);
    let light = path_light(hit);
    picture[index + thread.y * SIDE] = shade(hit, light);

    let place = array(hit.position.x, hit.position.y, hit.position.z, hit.normal.x, hit.normal.y, hit.normal.z);
    queries[index].place = place;
    if random() < 0.125 {
        // The count may pass the buffer's end. The library stops there too.
        let sample = atomicAdd(&frame.samples, 1u);
        if sample < arrayLength(&samples) {
            samples[sample] = Vertex(place, array(light.r, light.g, light.b));
        }
    }
}

// Fills the right half with the cache's answers.
@compute @workgroup_size(8, 8)
fn compose(@builtin(global_invocation_id) thread: vec3u) {
    let index = thread.y * SIDE + thread.x;
    let light = queries[index].light;
    picture[index + (thread.y + 1u) * SIDE] = shade(look(thread.xy), vec3f(light[0], light[1], light[2]));
}
