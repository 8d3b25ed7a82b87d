// Carries y = factor * y + term along each ray, as core/src/device/op defines it. A warp owns one channel of one ray,
// and takes 32 of its samples at a time.
//
// A row of values is `stride` words: the terms, and then the factors if there is room. `partials` may be null.

// The function y = factor * y + term.
struct Affine {
    float factor, term;
};

// The steps of the lanes before this one, and then its own. All lanes take part.
DEVICE Affine inclusive_steps(Affine step) {
    UNROLL for (u32 distance = 1; distance < WARP; distance *= 2) {
        const float factor = __shfl_up_sync(ALL_LANES, step.factor, distance);
        const float term = __shfl_up_sync(ALL_LANES, step.term, distance);
        if (lane() >= distance) step = {step.factor * factor, fmaf(step.factor, term, step.term)};
    }
    return step;
}

extern "C" __global__ void segmented_scan(u32 capacity, const u32 *live, const u32 *__restrict__ spans,
                                const float *__restrict__ values, u32 value_rows, u32 channels, u32 stride, float start,
                                u32 reversed, float *__restrict__ partials, float *__restrict__ totals) {
    for_each_by_warp(live_rows(capacity, live) * channels, [&](u32 item) {
        const Span span = load_span(spans, item / channels, value_rows);
        const u32 channel = item % channels;
        float y = start;
        for (u32 first = 0; first < span.count; first += WARP) {
            const u32 i = first + lane();
            const u64 sample = span.start + (reversed ? span.count - 1 - i : i);
            Affine step = {1.0f, 0.0f};
            if (i < span.count) step.term = values[sample * stride + channel];
            if (i < span.count && stride > channels) step.factor = values[sample * stride + channels + channel];
            step = inclusive_steps(step);
            const float after = fmaf(step.factor, y, step.term), previous = __shfl_up_sync(ALL_LANES, after, 1);
            if (partials && i < span.count) partials[sample * channels + channel] = lane() == 0 ? y : previous;
            y = __shfl_sync(ALL_LANES, after, WARP - 1);
        }
        if (lane() == 0) totals[item] = y;
    });
}
