// A ball on a floor, both covered with the field `tile`, whose source is put before this.

const PI = 3.14159265;
const EYE = vec3f(0.0, 2.2, -3.6);
const BALL = vec3f(0.0, 1.0, 0.0);
const SUN = vec3f(-0.48, 0.8, -0.36);
const SKY = vec3f(0.55, 0.7, 0.9);

struct Corner {
    @builtin(position) position: vec4f,
    @location(0) direction: vec3f,
}

@vertex
fn cover(@builtin(vertex_index) index: u32) -> Corner {
    let place = 4.0 * vec2f(vec2u(index & 1u, index >> 1u)) - 1.0;
    let forward = normalize(BALL - EYE);
    let right = vec3f(1.0, 0.0, 0.0);
    return Corner(vec4f(place, 0.0, 1.0), forward + 0.64 * place.x * right + 0.4 * place.y * cross(forward, right));
}

// How far it is to the ball, whose radius is 1. Negative if the ray misses it.
fn to_ball(origin: vec3f, direction: vec3f) -> f32 {
    let along = dot(BALL - origin, direction);
    let closest = origin + along * direction - BALL;
    let inside = 1.0 - dot(closest, closest);
    return select(-1.0, along - sqrt(max(inside, 0.0)), inside > 0.0);
}

@fragment
fn shade(corner: Corner) -> @location(0) vec4f {
    let direction = normalize(corner.direction);
    var distance = to_ball(EYE, direction);
    var uv: vec2f;
    var sunlight: f32;
    if distance > 0.0 {
        let normal = EYE + distance * direction - BALL;
        uv = vec2f(atan2(normal.x, -normal.z), asin(clamp(normal.y, -1.0, 1.0))) * (4.0 / PI) + 0.5;
        sunlight = max(dot(normal, SUN), 0.0);
    } else if direction.y < 0.0 {
        distance = -EYE.y / direction.y;
        let position = EYE + distance * direction;
        uv = 0.8 * position.xz;
        sunlight = select(SUN.y, 0.0, to_ball(position, SUN) > 0.0);
    } else {
        // Unlike `textureSample`, the field does not mind that some pixels have left.
        return vec4f(SKY, 1.0);
    }
    let albedo = tile(array(fract(uv.x), fract(uv.y)));
    let color = vec3f(albedo[0], albedo[1], albedo[2]) * (0.3 * SKY + 0.85 * sunlight);
    return vec4f(mix(SKY, color, exp(-0.002 * distance * distance)), 1.0);
}
