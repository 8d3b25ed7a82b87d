// Combines one word from each thread of a workgroup. Every thread must call, and thread 0 gets the result.

const SUM = 0u;
const INT_SUM = 1u;
const INT_MAX = 2u;
const INT_OR = 3u;

var<workgroup> reduction: array<u32, THREADS>;

// Zero bits are neutral in all four.
fn combine(how: u32, a: u32, b: u32) -> u32 {
    switch how {
        case SUM: { return to_bits(from_bits(a) + from_bits(b)); }
        case INT_SUM: { return a + b; }
        case INT_MAX: { return max(a, b); }
        default: { return a | b; }
    }
}

fn reduce(how: u32, thread: u32, word: u32) -> u32 {
    var result = word;
    for (var half = THREADS / 2u; half > 0u; half /= 2u) {
        if thread >= half && thread < 2u * half {
            reduction[thread] = result;
        }
        workgroupBarrier();
        if thread < half {
            result = combine(how, result, reduction[thread + half]);
        }
    }
    workgroupBarrier();
    return select(0u, result, thread == 0u);
}
