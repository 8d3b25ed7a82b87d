// Lists the samples of rays. A training step has too few rays to fill the device with a thread each, so a warp owns a
// ray and tests 32 intervals at once, with no skipping and no divergence.
//
// `march_mark` leaves a bit per interval, from the ray's `begin` on, and a count. After a scan of the counts,
// `march_emit` turns the bits into samples.

DEVICE u64 first_mask(const Sampling &s, u32 ray) { return u64(ray) * ((s.max_steps + WARP - 1) / WARP); }

DEVICE u32 mark(const Sampling &s, const Ray &ray, u32 *mask) {
    u32 count = 0;
    UNROLL_BY(4) for (u32 first = ray.begin; first < ray.end; first += WARP) {
        const Interval interval = ray.interval(s, first + lane());
        const Voxel voxel(s, ray, interval.middle);
        const u32 marked = __ballot_sync(ALL_LANES, interval.exists & voxel.occupied(voxel.brick(s)));
        if (lane() == 0) *mask = marked;
        mask++;
        count += __popc(marked);
    }
    return count;
}

extern "C" __global__ void march_mark(u32 capacity, const u32 *live, SAMPLING_PARAMETERS, u32 *__restrict__ masks, u32 *__restrict__ counts) {
    specialise(SAMPLING, [&](const Sampling &s) {
        for_each_by_warp(live_rows(capacity, live), [&](u32 index) {
            const u32 count = mark(s, load_ray(s, index), masks + first_mask(s, index));
            if (lane() == 0) counts[index] = count;
        });
    });
}

extern "C" __global__ void march_emit(u32 capacity, const u32 *live, SAMPLING_PARAMETERS, const u32 *__restrict__ masks,
                                      const u32 *__restrict__ spans, u32 *__restrict__ samples) {
    const Sampling s = SAMPLING;
    for_each_by_warp(live_rows(capacity, live), [&](u32 index) {
        const auto span = load<2>(spans + 2 * u64(index));
        if (span.at[1] == 0) return;
        const Ray ray = load_ray(s, index);
        u32 done = 0;
        // Each lane fetches one mask, and the warp visits those that are not empty.
        for (u32 word = 0; ray.begin + word * WARP < ray.end; word += WARP) {
            const u32 own = ray.begin + (word + lane()) * WARP < ray.end ? masks[first_mask(s, index) + word + lane()] : 0;
            for (u32 waiting = __ballot_sync(ALL_LANES, own != 0); waiting != 0; waiting &= waiting - 1) {
                const u32 holder = __ffs(waiting) - 1, mask = __shfl_sync(ALL_LANES, own, holder);
                const u32 rank = done + __popc(mask & ((1u << lane()) - 1));
                if (mask >> lane() & 1 && rank < span.at[1]) {
                    const Interval interval = ray.interval(s, ray.begin + (word + holder) * WARP + lane());
                    u32 *sample = samples + 3 * u64(span.at[0] + rank);
                    sample[0] = to_bits(interval.middle);
                    sample[1] = to_bits(interval.length);
                    sample[2] = index;
                }
                done += __popc(mask);
            }
        }
    });
}
