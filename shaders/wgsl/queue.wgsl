// The rays that wait to be rendered: two counters, then for each ray its eight words, its index and its first sample.
//
// Their order varies from run to run, which no ray's result depends on.

const QUEUED = 0u;
const TAKEN = 1u;

fn queue_entry(place: u32) -> u32 {
    return $HEADER_WORDS + place * $ENTRY_WORDS;
}
