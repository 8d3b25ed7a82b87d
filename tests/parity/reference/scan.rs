//! Samples handed out to rays, in order, while there is room.

pub struct Allocation {
    /// Each ray's first sample and number of samples.
    pub spans: Vec<[u32; 2]>,
    /// The samples that fit, the rays that fit, and the samples wanted.
    pub totals: [u32; 3],
}

pub fn allocate(counts: &[u32], room: u32) -> Allocation {
    let (mut spans, mut wanted, mut samples, mut rays) = (Vec::new(), 0u64, 0, 0);
    for &count in counts {
        wanted += u64::from(count);
        if wanted <= room.into() {
            spans.push([samples, count]);
            samples += count;
            rays += 1;
        } else {
            spans.push([0, 0]);
        }
    }
    Allocation { spans, totals: [samples, rays, wanted.min(u32::MAX.into()) as u32] }
}
