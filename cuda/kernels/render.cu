// Marching, a field and compositing in one kernel.
//
// A lane owns a ray, and the warp evaluates the field for one sample of each. Lanes whose rays have ended take new ones
// from a counter, many at a time: neighbouring pixels share cache lines only while they move together.

// How many lanes must be idle before they take new rays. On an H100, a frame of lego takes 2.0 ms with 8, 1.9 ms with
// 16 and 1.6 ms with 28 or 32.
constexpr u32 REFILL = 28;

// Moves `i` on towards the ray's next sample, past an empty cell or brick, and says whether it is at one.
DEVICE bool seek(const Sampling &s, const Ray &ray, u32 &i) {
    const Interval interval = ray.interval(s, i);
    const Voxel voxel(s, ray, interval.middle);
    const u64 brick = voxel.brick(s);
    if (interval.exists && voxel.occupied(brick)) return true;
    // A brick can be skipped whole unless a finer cascade takes part of it.
    const bool whole = brick == 0 && (voxel.cascade == 0 || s.resolution % 16 == 0);
    i = max(i + 1, voxel.exists ? ray.index_of(s, voxel.exit(s, ray, whole ? 4 : 1)) : 0);
    return false;
}

// `field(arguments, alive, results)` is called by all lanes. `next_ray` starts at zero.
template <int WIDTH, class Field>
DEVICE void render(const Sampling &s, u32 count, u32 *next_ray, float cutoff, float *blends, Field field) {
    enum { IDLE, SEEKING, READY } state = IDLE;
    Ray ray = {};
    u32 index = 0, i = 0;
    float depth = 0.0f, blend[WIDTH] = {};
    bool more_rays = true;

    const auto finish = [&] {
    UNROLL for (int c = 0; c < WIDTH; c++) blends[u64(index) * WIDTH + c] = blend[c];
        state = IDLE;
    };
    const auto refill = [&](u32 idle) {
        u32 first = 0;
        if (lane() == 0) first = atomicAdd(next_ray, __popc(idle));
        first = __shfl_sync(ALL_LANES, first, 0);
        more_rays = first + __popc(idle) < count;
        const u32 offered = first + __popc(idle & ((1u << lane()) - 1));
        if (state != IDLE || offered >= count) return;
        index = offered;
        ray = load_ray(s, index);
        i = ray.begin;
        depth = 0.0f;
        UNROLL for (int c = 0; c < WIDTH; c++) blend[c] = 0.0f;
        state = SEEKING;
    };

    while (true) {
        // A round of seeking costs about what the field costs for one lane, so the warp waits a round for each lane
        // that still seeks, and then goes on without them.
        for (u32 round = 0;; round++) {
            const u32 idle = __ballot_sync(ALL_LANES, state == IDLE);
            if (more_rays && __popc(idle) >= REFILL) refill(idle);
            if (state == SEEKING) {
                if (i >= ray.end) finish();
                else if (seek(s, ray, i)) state = READY;
            }
            const u32 seeking = __popc(__ballot_sync(ALL_LANES, state == SEEKING));
            if (__any_sync(ALL_LANES, state == READY)) {
                if (round >= 2 * seeking) break;
            } else if (seeking == 0 && !more_rays) {
                return;
            }
        }

        const bool alive = state == READY;
        const Interval interval = ray.interval(s, i);
        float arguments[8], results[WIDTH];
        UNROLL for (int axis = 0; axis < 3; axis++) {
            arguments[axis] = alive ? ray.at(interval.middle, axis) : 0.5f;
            arguments[3 + axis] = ray.direction[axis];
        }
        arguments[6] = interval.middle;
        arguments[7] = interval.length;
        field(arguments, alive, results);
        if (!alive) continue;

        const float thickness = fminf(fmaxf(results[0], 0.0f), MAX_THICKNESS), weight = expf(-depth) * -expm1f(-thickness);
        blend[0] += weight;
        UNROLL for (int c = 1; c < WIDTH; c++) blend[c] = fmaf(weight, results[c], blend[c]);
        depth += thickness;
        i = expf(-depth) < cutoff ? ray.end : i + 1;
        state = SEEKING;
    }
}
