// Allocates samples to rays by a prefix sum, in two launches of the same grid.
//
// Each block owns a contiguous share of the live rays. The first launch sums each share; the second adds up the shares
// before its own, and walks through its rays. Sums are 64-bit, so none wraps.

struct Share {
    u32 count, begin, end;

    METHOD Share(u32 capacity, const u32 *live) : count(live_rows(capacity, live)) {
        const u32 batches = (count + blockDim.x - 1) / blockDim.x,
                  each = (batches + gridDim.x - 1) / gridDim.x * blockDim.x;
        begin = min(u64(blockIdx.x) * each, u64(count));
        end = min(u64(begin) + each, u64(count));
    }
};

struct Prefix {
    u64 before, all;
};

// The sum of `value` over the threads before this one, and over the whole block. All threads take part.
DEVICE Prefix block_prefix(u64 value) {
    __shared__ u64 by_warp[WARP];
    const u64 inclusive = inclusive_sum(value);
    __syncthreads();
    if (lane() == WARP - 1) by_warp[warp()] = inclusive;
    __syncthreads();
    Prefix prefix = {inclusive - value, 0};
    for (u32 other = 0; other < blockDim.x / WARP; other++) {
        prefix.all += by_warp[other];
        if (other < warp()) prefix.before += by_warp[other];
    }
    return prefix;
}

extern "C" __global__ void scan_sum(u32 capacity, const u32 *live, const u32 *__restrict__ counts,
                                    u64 *__restrict__ sums) {
    const Share share(capacity, live);
    u64 sum = 0;
    for (u32 ray = share.begin + threadIdx.x; ray < share.end; ray += blockDim.x) sum += counts[ray];
    sum = block_prefix(sum).all;
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

// The grid has at most as many blocks as a block has threads.
extern "C" __global__ void scan_allocate(u32 capacity, const u32 *live, const u32 *__restrict__ counts,
                                         const u64 *__restrict__ sums, u32 room, u32 *__restrict__ spans,
                                         u32 *__restrict__ totals) {
    const Share share(capacity, live);
    // No share comes before the first, so that block sums them all instead, for the totals.
    const u32 shares = blockIdx.x == 0 ? gridDim.x : blockIdx.x;
    u64 start = block_prefix(threadIdx.x < shares ? sums[threadIdx.x] : 0).all;
    if (blockIdx.x == 0) {
        if (threadIdx.x == 0) {
            totals[TOTAL_WANTED] = min(start, u64(0xffffffff));
            if (start <= room) totals[TOTAL_SAMPLES] = start, totals[TOTAL_RAYS] = share.count;
        }
        start = 0;
    }
    for (u32 first = share.begin; first < share.end; first += blockDim.x) {
        const u32 ray = first + threadIdx.x, count = ray < share.end ? counts[ray] : 0;
        const Prefix prefix = block_prefix(count);
        const u64 before = start + prefix.before;
        const bool fits = before + count <= room;
        if (ray < share.end) store<2>(spans + 2 * u64(ray), {fits ? u32(before) : 0, fits ? count : 0});
        if (!fits && before <= room) totals[TOTAL_SAMPLES] = before, totals[TOTAL_RAYS] = ray;
        start += prefix.all;
    }
}
