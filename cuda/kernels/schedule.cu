// A ray's intervals, and the occupancy grid that picks among them. core/src/device/op defines both. The calling thread
// works alone.

struct Sampling {
    const u32 *rays;
    const u32 *bits;
    float step, cone, log2_growth;
    u32 max_steps, resolution, cascades;
    // Whether the code may assume one cascade and no cone.
    bool is_plain = false;

    METHOD u64 brick(u32 cascade, u32 x, u32 y, u32 z) const {
        const u32 side = resolution / 4;
        return reinterpret_cast<const u64 *>(bits)[x + side * (y + side * (z + side * cascade))];
    }
};

// Calls `body(sampling)` on one of two paths: an object in a box needs half the arithmetic.
template <class Body> DEVICE void specialise(Sampling s, Body body) {
    if (s.cascades == 1 && s.cone == 0.0f) {
        s.is_plain = true;
        body(s);
    } else {
        body(s);
    }
}

// A kernel's parameters, in the order of `Sampling`'s members.
#define SAMPLING_PARAMETERS                                                                                            \
    const u32 *__restrict__ rays, const u32 *__restrict__ bits, float step, float cone, float log2_growth,             \
        u32 max_steps, u32 resolution, u32 cascades
#define SAMPLING                                                                                                       \
    Sampling { rays, bits, step, cone, log2_growth, max_steps, resolution, cascades }

struct Interval {
    float middle, length;
    bool exists;
};

struct Ray {
    float origin[3], direction[3], near, far;
    // How many intervals have the shortest length.
    u32 linear;
    // No interval outside this range exists and lies in a cascade.
    u32 begin, end;

    METHOD float edge(const Sampling &s, u32 i) const {
        const float t = fmaf(min(i, linear), s.step, near);
        return i <= linear ? t : t * exp2f((i - linear) * s.log2_growth);
    }

    METHOD Interval interval(const Sampling &s, u32 i) const {
        if (s.is_plain) {
            const float start = fmaf(i, s.step, near);
            return {fmaf(0.5f, s.step, start), s.step, i < end && start + s.step <= far};
        }
        const float start = edge(s, i), length = i < linear ? s.step : start * s.cone;
        return {fmaf(0.5f, length, start), length, i < end && start + length <= far};
    }

    // The interval that holds the distance `t`, up to rounding, and at most `max_steps`.
    METHOD u32 index_of(const Sampling &s, float t) const {
        const float bend = fmaf(linear, s.step, near);
        const bool straight = s.is_plain || t <= bend || linear == s.max_steps;
        return min(to_int(straight ? (t - near) / s.step : linear + __log2f(t / bend) / s.log2_growth), s.max_steps);
    }

    METHOD float at(float t, int axis) const { return fmaf(t, direction[axis], origin[axis]); }
};

DEVICE Ray load_ray(const Sampling &s, u32 index) {
    const auto words = load<8>(s.rays + 8 * u64(index));
    Ray ray;
    bool finite = true;
    UNROLL for (int i = 0; i < 8; i++) finite &= is_finite(from_bits(words.at[i]));
    ray.near = from_bits(words.at[6]);
    ray.far = from_bits(words.at[7]);
    ray.linear = s.cone > 0.0f ? min(to_int(ceilf((s.step / s.cone - ray.near) / s.step)), s.max_steps) : s.max_steps;

    // Where it is within the largest cascade. An axis that it runs along gives infinities, or NaNs that are ignored.
    float enter = ray.near, leave = ray.far;
    const float reach = 0.5f * (1u << (s.cascades - 1));
    UNROLL for (int axis = 0; axis < 3; axis++) {
        ray.origin[axis] = from_bits(words.at[axis]);
        ray.direction[axis] = from_bits(words.at[3 + axis]);
        const float a = (0.5f - reach - ray.origin[axis]) / ray.direction[axis];
        const float b = (0.5f + reach - ray.origin[axis]) / ray.direction[axis];
        enter = fmaxf(enter, fminf(a, b));
        leave = fminf(leave, fmaxf(a, b));
    }
    ray.begin = ray.index_of(s, enter);
    ray.end = finite && enter <= leave ? min(ray.index_of(s, leave) + 1, s.max_steps) : 0;
    return ray;
}

// The cell that a point of a ray is in.
struct Voxel {
    bool exists;
    u32 cascade, at[3];

    METHOD Voxel(const Sampling &s, const Ray &ray, float t) {
        float offset[3], extent = 0.0f;
        UNROLL for (int axis = 0; axis < 3; axis++) {
            offset[axis] = ray.at(t, axis) - 0.5f;
            extent = fmaxf(extent, fabsf(offset[axis]));
        }
        // The smallest k with extent < 2^(k - 1), from the exponent.
        cascade = s.is_plain ? 0 : max(int(to_bits(extent) >> 23) - 125, 0);
        exists = s.is_plain ? extent < 0.5f : cascade < s.cascades;
        const float cells = s.resolution * from_bits((127 - cascade) << 23);
        UNROLL for (int axis = 0; axis < 3; axis++) at[axis] = min(to_int(fmaf(offset[axis], cells, 0.5f * s.resolution)), s.resolution - 1);
    }

    // The 64 bits of its brick.
    METHOD u64 brick(const Sampling &s) const { return exists ? s.brick(cascade, at[0] / 4, at[1] / 4, at[2] / 4) : 0; }

    METHOD bool occupied(u64 brick) const { return brick >> (at[0] % 4 + at[1] % 4 * 4 + at[2] % 4 * 16) & 1; }

    // Where the ray leaves the aligned cube of `size` cells a side around it.
    METHOD float exit(const Sampling &s, const Ray &ray, u32 size) const {
        const float cell = float(1u << cascade) / s.resolution;
        float t = ray.far;
        UNROLL for (int axis = 0; axis < 3; axis++) {
            const u32 wall = (at[axis] & ~(size - 1)) + (ray.direction[axis] > 0.0f ? size : 0);
            const float crossing = (fmaf(wall - 0.5f * s.resolution, cell, 0.5f) - ray.origin[axis]) / ray.direction[axis];
            if (ray.direction[axis] != 0.0f) t = fminf(t, crossing);
        }
        return t;
    }
};
