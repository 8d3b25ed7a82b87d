// Marching, a field and compositing in one kernel.
//
// A lane owns a ray, and the warp evaluates the field for one sample of each. The warp takes 32 rays at a time from a
// counter, and finds their first samples together. Those that have one wait for lanes whose rays have ended.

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

// Rays that are at their first samples: one in each of the lanes from `next` to before `end`.
struct Waiting {
    u32 index, i, next, end;

    // Takes the rays from `first` on. Those without a sample are finished at once.
    template <int WIDTH> METHOD void take(const Sampling &sampling, u32 first, u32 count, float *blends) {
        bool has_sample = false;
        if (first + lane() < count) {
            specialise(sampling, [&](const Sampling &s) {
                const Ray ray = load_ray(s, first + lane());
                for (i = ray.begin; i < ray.end && !has_sample;) has_sample = seek(s, ray, i);
            });
            for (int c = 0; c < WIDTH && !has_sample; c++) blends[u64(first + lane()) * WIDTH + c] = 0.0f;
        }
        const u32 found = __ballot_sync(ALL_LANES, has_sample), source = __fns(found, 0, lane() + 1) % WARP;
        *this = {first + source, __shfl_sync(ALL_LANES, i, source), 0, u32(__popc(found))};
    }
};

// `field(arguments, alive, results)` is called by all lanes. `next_ray` starts at zero.
template <int WIDTH, class Field>
DEVICE void render(const Sampling &s, u32 count, u32 *next_ray, float cutoff, float *blends, Field field) {
    enum { IDLE, SEEKING, READY } state = IDLE;
    Ray ray = {};
    u32 index = 0, i = 0;
    float depth = 0.0f, blend[WIDTH] = {};
    Waiting waiting = {};
    bool more_rays = true;

    const auto finish = [&] {
    UNROLL for (int c = 0; c < WIDTH; c++) blends[u64(index) * WIDTH + c] = blend[c];
        state = IDLE;
    };
    const auto refill = [&](u32 idle) {
        while (waiting.next == waiting.end && more_rays) {
            const u32 first = __shfl_sync(ALL_LANES, lane() == 0 ? atomicAdd(next_ray, WARP) : 0, 0);
            more_rays = first + WARP < count;
            waiting.take<WIDTH>(s, first, count, blends);
        }
        const u32 holder = waiting.next + __popc(idle & ((1u << lane()) - 1));
        const u32 offered = __shfl_sync(ALL_LANES, waiting.index, holder), start = __shfl_sync(ALL_LANES, waiting.i, holder);
        waiting.next = min(waiting.next + __popc(idle), waiting.end);
        if (state != IDLE || holder >= waiting.end) return;
        index = offered;
        ray = load_ray(s, index);
        i = start;
        depth = 0.0f;
        UNROLL for (int c = 0; c < WIDTH; c++) blend[c] = 0.0f;
        state = READY;
    };

    while (true) {
        // A round of seeking costs about what the field costs for one lane, so the warp waits a round for each lane
        // that still seeks, and then goes on without them.
        for (u32 round = 0;; round++) {
            const u32 idle = __ballot_sync(ALL_LANES, state == IDLE);
            if (idle != 0) refill(idle);
            if (state == SEEKING) {
                if (i >= ray.end) finish();
                else if (seek(s, ray, i)) state = READY;
            }
            const u32 seeking = __popc(__ballot_sync(ALL_LANES, state == SEEKING));
            if (__any_sync(ALL_LANES, state == READY)) {
                if (round >= 2 * seeking) break;
            } else if (seeking == 0 && !more_rays && waiting.next == waiting.end) {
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
