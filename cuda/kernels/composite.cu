// Front-to-back blending and its gradient, as core/src/device/op defines them. A warp owns a ray and takes 32 of its
// samples at a time. A row of values or blends has WIDTH words: a thickness or an opacity, then the channels.

constexpr int ROW_ALIGNMENT = WIDTH % 4 == 0 ? 4 : WIDTH % 2 == 0 ? 2 : 1;

struct Row {
    float at[WIDTH];
};

DEVICE Row load_row(const u32 *rows, u32 index) {
    Row row;
    UNROLL for (int first = 0; first < WIDTH; first += ROW_ALIGNMENT) {
        const auto words = load<ROW_ALIGNMENT>(rows + u64(index) * WIDTH + first);
        UNROLL for (int i = 0; i < ROW_ALIGNMENT; i++) row.at[first + i] = from_bits(words.at[i]);
    }
    return row;
}

DEVICE void store_row(float *to, const Row &row) {
    UNROLL for (int first = 0; first < WIDTH; first += ROW_ALIGNMENT) {
        Words<ROW_ALIGNMENT> words;
        UNROLL for (int i = 0; i < ROW_ALIGNMENT; i++) words.at[i] = to_bits(row.at[first + i]);
        store<ROW_ALIGNMENT>((u32 *)to + first, words);
    }
}

// What the light does at this lane's sample.
struct Passage {
    float before, after, weight;
};

// `depth` is the thickness in front of the warp's 32 samples, and then behind them.
DEVICE Passage pass_through(float thickness, float &depth) {
    thickness = fminf(fmaxf(thickness, 0.0f), MAX_THICKNESS);
    const float behind = depth + inclusive_sum(thickness), previous = __shfl_up_sync(ALL_LANES, behind, 1);
    const float before = expf(-(lane() == 0 ? depth : previous)), absorbed = -expm1f(-thickness);
    depth = __shfl_sync(ALL_LANES, behind, WARP - 1);
    return {before, expf(-behind), before * absorbed};
}

extern "C" __global__ void composite(u32 capacity, const u32 *live, const u32 *__restrict__ spans, const u32 *__restrict__ values,
                                     u32 value_rows, float cutoff, float *__restrict__ blends, u32 *__restrict__ kept, u32 *met_nan) {
    for_each_by_warp(live_rows(capacity, live), [&](u32 ray) {
        const Span span = load_span(spans, ray, value_rows);
        Row blend = {};
        float depth = 0.0f;
        u32 count = 0;
        bool is_nan = false;
        for (u32 first = 0; first < span.count && count == first; first += WARP) {
            const bool exists = first + lane() < span.count;
            const Row sample = exists ? load_row(values, span.start + first + lane()) : Row{};
            const Passage passage = pass_through(sample.at[0], depth);
            const u32 lost = __ballot_sync(ALL_LANES, !exists || passage.before < cutoff);
            count += lost ? __ffs(lost) - 1 : WARP;
            if (first + lane() >= count) continue;
            UNROLL for (int c = 0; c < WIDTH; c++) is_nan |= sample.at[c] != sample.at[c];
            blend.at[0] += passage.weight;
            UNROLL for (int c = 1; c < WIDTH; c++) blend.at[c] = fmaf(passage.weight, sample.at[c], blend.at[c]);
        }
        UNROLL for (int c = 0; c < WIDTH; c++) {
            const float sum = count == 0 ? 0.0f : warp_sum(blend.at[c]);
            if (lane() == 0) blends[u64(ray) * WIDTH + c] = sum;
        }
        if (lane() == 0) kept[ray] = count;
        if (is_nan) *met_nan = 1;
    });
}

extern "C" __global__ void composite_backward(u32 capacity, const u32 *live, const u32 *__restrict__ spans, const u32 *__restrict__ values,
                                              u32 value_rows, const u32 *end, const u32 *__restrict__ kept, const u32 *__restrict__ blends,
                                              const u32 *__restrict__ d_blends, float *__restrict__ d_values, u32 d_value_rows) {
    const bool compacts = !end;
    const auto clear = [&](u32 row) { store_row(d_values + u64(row) * WIDTH, Row{}); };
    if (!compacts) {
        const u32 first = min(*end, d_value_rows) + blockIdx.x * blockDim.x + threadIdx.x;
        for (u32 row = first; row < d_value_rows; row += gridDim.x * blockDim.x) clear(row);
    }
    for_each_by_warp(live_rows(capacity, live), [&](u32 ray) {
        const Span span = load_span(spans, ray, value_rows);
        Span destination = load_span(compacts ? kept : spans, ray, d_value_rows);
        const u32 rows = min(span.count, destination.count), count = compacts ? rows : min(rows, kept[ray]);
        for (u32 i = count + lane(); i < rows; i += WARP) clear(destination.start + i);
        if (count == 0) return;
        const Row blend = load_row(blends, ray), gradient = load_row(d_blends, ray);
        // Σ w·s over the samples still to come: the whole blend's, less those passed.
        float remaining = 0.0f, depth = 0.0f;
        UNROLL for (int c = 0; c < WIDTH; c++) remaining = fmaf(gradient.at[c], blend.at[c], remaining);
        for (u32 first = 0; first < count; first += WARP) {
            const u32 i = first + lane();
            const Row sample = i < count ? load_row(values, span.start + i) : Row{};
            const Passage passage = pass_through(sample.at[0], depth);
            float score = gradient.at[0];
            UNROLL for (int c = 1; c < WIDTH; c++) score = fmaf(gradient.at[c], sample.at[c], score);
            const float behind = remaining - inclusive_sum(passage.weight * score);
            remaining = __shfl_sync(ALL_LANES, behind, WARP - 1);
            if (i >= count) continue;
            Row own = {passage.after * score - behind};
            UNROLL for (int c = 1; c < WIDTH; c++) own.at[c] = passage.weight * gradient.at[c];
            float *to = d_values + u64(destination.start + i) * (WIDTH + compacts);
            if (!compacts) {
                store_row(to, own);
                continue;
            }
            UNROLL for (int c = 0; c < WIDTH; c++) to[c] = own.at[c];
            to[WIDTH] = from_bits(span.start + i);
        }
    });
}
