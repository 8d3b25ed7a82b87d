// Carries y = factor * y + term along each ray, as core/src/op.rs defines it. A thread owns one channel of one ray.
//
// A row of values is `stride` words: the terms, and then the factors if there is room. `partials` may be null.

extern "C" __global__ void fold(u32 capacity, const u32 *live, const u32 *__restrict__ spans,
                                const float *__restrict__ values, u32 value_rows, u32 channels, u32 stride, float start,
                                u32 reversed, float *__restrict__ partials, float *__restrict__ totals) {
    const u64 items = u64(live_rows(capacity, live)) * channels;
    for (u64 item = blockIdx.x * blockDim.x + threadIdx.x; item < items; item += gridDim.x * blockDim.x) {
        const Span span = load_span(spans, u32(item) / channels, value_rows);
        const u32 channel = u32(item) % channels;
        float y = start;
#pragma unroll 8
        for (u32 i = 0; i < span.count; i++) {
            const u64 sample = span.start + (reversed ? span.count - 1 - i : i);
            const float *term = values + sample * stride + channel;
            if (partials) partials[sample * channels + channel] = y;
            y = fmaf(stride > channels ? term[channels] : 1.0f, y, *term);
        }
        totals[item] = y;
    }
}
