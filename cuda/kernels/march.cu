// Lists the samples of rays. A training step has too few rays to fill the device with a thread each, so a warp owns a
// ray and tests 32 intervals at once, with no divergence.
//
// `march_mark` leaves a bit per interval, from the ray's `begin` on, and a count. After a scan of the counts,
// `march_emit` turns the bits into samples.

DEVICE u64 first_mask(const Sampling &s, u32 ray) { return u64(ray) * ((s.max_steps + WARP - 1) / WARP); }

// The intervals that a lane tests at a glance: half a mask's.
constexpr u32 RUN = WARP / 2;

// Whether the run of intervals from `first` on may have a sample. With one cascade it has none if the bricks
// at its two ends are neighbours, and all bricks of the box around those are empty.
DEVICE bool may_have_samples(const Sampling &s, const Ray &ray, u32 first) {
    if (!s.is_plain || first >= ray.end) return first < ray.end;
    const Voxel a(s, ray, ray.interval(s, first).middle), b(s, ray, ray.interval(s, first + RUN - 1).middle);
    u64 bits = 0;
    UNROLL for (int axis = 0; axis < 3; axis++) bits |= a.at[axis] / 4 - b.at[axis] / 4 + 1 > 2;
    UNROLL for (u32 corner = 0; corner < 8; corner++) {
        bits |= s.brick(0, (corner & 1 ? a : b).at[0] / 4, (corner & 2 ? a : b).at[1] / 4, (corner & 4 ? a : b).at[2] / 4);
    }
    return bits != 0;
}

// Each pair of lanes answers for one mask.
DEVICE u32 mark(const Sampling &s, const Ray &ray, u32 *masks) {
    constexpr u32 PAIRS = WARP / 2, EVEN_LANES = 0x55555555;
    u32 count = 0;
    for (u32 first = ray.begin; first < ray.end; first += PAIRS * WARP, masks += PAIRS) {
        const u32 own_first = first + lane() * RUN, halves = __ballot_sync(ALL_LANES, may_have_samples(s, ray, own_first));
        u32 own = 0;
        for (u32 waiting = (halves | halves >> 1) & EVEN_LANES; waiting != 0; waiting &= waiting - 1) {
            const u32 holder = __ffs(waiting) - 1;
            const Interval interval = ray.interval(s, first + holder * RUN + lane());
            const Voxel voxel(s, ray, interval.middle);
            const u32 marked = __ballot_sync(ALL_LANES, interval.exists & voxel.occupied(voxel.brick(s)));
            if (lane() == holder) own = marked;
            count += __popc(marked);
        }
        if (lane() % 2 == 0 && own_first < ray.end) masks[lane() / 2] = own;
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
