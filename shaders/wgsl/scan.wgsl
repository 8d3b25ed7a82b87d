// Allocates samples to rays by a saturating prefix sum, in two launches of the same size.
//
// A workgroup owns one of up to `THREADS` equal ranges of rays. The first launch sums each range; the second sums the
// ranges before its own, then walks its own in blocks, in which a thread owns `ITEMS` neighbouring rays.

const THREADS = $THREADS;
const ITEMS = $ITEMS;
const BLOCK = THREADS * ITEMS;

struct Prefix {
    before: u32,
    total: u32,
}

// Two halves, read and written in turn.
var<workgroup> ladder: array<u32, 2u * THREADS>;

fn saturating_add(a: u32, b: u32) -> u32 {
    return a + min(b, ~a);
}

// The sum over earlier threads, and over all. Every thread must call.
fn prefix(thread: u32, value: u32) -> Prefix {
    var sum = value;
    var side = 0u;
    for (var reach = 1u; reach < THREADS; reach *= 2u) {
        ladder[side + thread] = sum;
        workgroupBarrier();
        if thread >= reach {
            sum = saturating_add(sum, ladder[side + thread - reach]);
        }
        side ^= THREADS;
    }
    ladder[side + thread] = sum;
    workgroupBarrier();
    let result = Prefix(select(ladder[side + max(thread, 1u) - 1u], 0u, thread == 0u), ladder[side + THREADS - 1u]);
    workgroupBarrier();
    return result;
}

fn count_of(ray: u32, end: u32) -> u32 {
    if ray >= end {
        return 0u;
    }
    return counts[params.counts_at + ray];
}

#if ALLOCATE
fn write_totals(samples: u32, rays: u32, wanted: u32) {
    totals[params.totals_at + $SAMPLES] = samples;
    totals[params.totals_at + $RAYS] = rays;
    totals[params.totals_at + $WANTED] = wanted;
}
#endif

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
) {
    let rays = live_rows();
    let share = (rays + groups.x * BLOCK - 1u) / (groups.x * BLOCK) * BLOCK;
    let start = min(group.x * share, rays);
    let end = min(start + share, rays);
#if ALLOCATE
    let range = select(0u, ranges[min(thread, groups.x - 1u)], thread < groups.x);
    let wanted = prefix(thread, range).total;
    var carry = prefix(thread, select(0u, range, thread < group.x)).total;
    if wanted <= params.room && group.x == 0u && thread == 0u {
        write_totals(wanted, rays, wanted);
    }
    for (var block = start; block < end; block += BLOCK) {
        let first = block + thread * ITEMS;
        var own: array<u32, ITEMS>;
        var sum = 0u;
        #repeat item $ITEMS
            own[item] = count_of(first + item, end);
            sum = saturating_add(sum, own[item]);
        #end
        let sums = prefix(thread, sum);
        var before = saturating_add(carry, sums.before);
        carry = saturating_add(carry, sums.total);
        #repeat item $ITEMS
            let after = saturating_add(before, own[item]);
            if first + item < end {
                spans[params.spans_at + first + item] = select(vec2u(), vec2u(before, own[item]), after <= params.room);
            }
            // Sums only grow, so at most one ray is the first not to fit.
            if before <= params.room && after > params.room {
                write_totals(before, first + item, wanted);
            }
            before = after;
        #end
    }
#else
    var sum = 0u;
    for (var ray = start + thread; ray < end; ray += THREADS) {
        sum = saturating_add(sum, count_of(ray, end));
    }
    let total = prefix(thread, sum).total;
    if thread == 0u {
        ranges[group.x] = total;
    }
#endif
}
