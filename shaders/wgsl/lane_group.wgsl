// A lane group is `LANES` neighbouring lanes of a subgroup that share a ray, or one thread where there are no
// subgroups.
//
// Shuffles need every lane, so all lane groups of a subgroup call these functions together.

const LANES = $LANES;

// The thread's place in its lane group.
var<private> member: u32;

struct Prefix {
    before: f32,
    total: f32,
}

#if SUBGROUPS
fn any_lane_group(flag: bool) -> bool {
    return subgroupAny(flag);
}

fn partner(word: u32, bit: u32) -> u32 {
    return subgroupShuffleXor(word, bit);
}
#else
fn any_lane_group(flag: bool) -> bool {
    return flag;
}

fn partner(word: u32, bit: u32) -> u32 {
    return word;
}
#endif

// The sum over earlier members, and over all.
fn prefix(value: f32) -> Prefix {
    var sums = Prefix(0.0, value);
    for (var bit = 1u; bit < LANES; bit *= 2u) {
        let other = from_bits(partner(to_bits(sums.total), bit));
        sums.before += select(0.0, other, (member & bit) != 0u);
        sums.total += other;
    }
    return sums;
}

fn lane_group_max(word: u32) -> u32 {
    var largest = word;
    for (var bit = 1u; bit < LANES; bit *= 2u) {
        largest = max(largest, partner(largest, bit));
    }
    return largest;
}
