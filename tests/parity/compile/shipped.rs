//! The PTX that ships in the CUDA backend: what is in it, and that it is up to date.

use hashfield::Lens;
use hashfield_core::op::Op;
use hashfield_cuda::shipped::{self, Manifest};

use super::jobs::{Job, Subject};
use super::programs::record;
use crate::support::{Outcome, Suite, ensure};

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/backends/cuda/src/shipped/ptx.lzma2");
const MAX_BYTES: u64 = 1_000_000;

const UPDATE: &str = "HASHFIELD_UPDATE=1 cargo test --test parity -- --ignored shipped/is_up_to_date";

const DISTORTED: Lens = Lens::OpenCv { k: [0.01, 0.0, 0.0, 0.0], p: [0.0; 2] };

/// These fail after any change to a kernel, and renewing the archive makes the repository larger. So `.ci/package` runs them.
pub fn add(suite: &mut Suite) {
    suite.add_ignored("shipped/is_up_to_date", is_up_to_date);
    suite.add_ignored("shipped/serves_other_scenes_and_no_other_models", serves_others);
}

/// One job for each structure that the default models' kernels have.
fn shipped_jobs() -> Vec<Job> {
    let photos =
        |is_neus, aabb_scale, lens, subject| Job::Photos { is_neus, aabb_scale, detail: 50.0, lens, subject, count: 3 };
    // Levels that fit shared memory, and levels that do not.
    let mut jobs = vec![Job::Cloud(8), Job::Cloud(100)];
    jobs.extend((0..8).map(|cascade| photos(false, 1 << cascade, Lens::Pinhole, Subject::CutOut)));
    for aabb_scale in [1, 2] {
        let lenses = [Lens::Fisheye { k: [0.0; 4] }, Lens::Equirectangular];
        jobs.extend(lenses.map(|lens| photos(false, aabb_scale, lens, Subject::CutOut)));
        // With a real lens, their exposure is refined.
        for subject in [Subject::CutOut, Subject::Backdrop([255; 3])] {
            jobs.extend([false, true].map(|is_neus| photos(is_neus, aabb_scale, DISTORTED, subject)));
        }
        for subject in [Subject::CutOut, Subject::Backdrop([255; 3]), Subject::Haze, Subject::Wall, Subject::Room] {
            jobs.extend([false, true].map(|is_neus| photos(is_neus, aabb_scale, Lens::Pinhole, subject)));
        }
    }
    for subject in [Subject::Wall, Subject::Room] {
        let strip =
            |is_neus| Job::Photos { is_neus, aabb_scale: 2, detail: 50.0, lens: Lens::Pinhole, subject, count: 12 };
        jobs.extend([false, true].map(strip));
    }
    // Few levels or many, which fit shared memory or do not.
    for size in [[16, 16], [256, 256], [300, 16], [1200, 1000]] {
        jobs.extend([1, 3, 4].map(|channels| Job::Image(size, channels)));
    }
    for size in [[8; 3], [100; 3], [300, 4, 4], [300, 100, 80]] {
        jobs.push(Job::Volume(size, 1));
    }
    jobs
}

fn is_up_to_date() -> Outcome {
    let self_check = record(|device| device.run(&hashfield_core::check::ops(device)?))?;
    let manifest = Manifest::of(&[ops(&shipped_jobs())?, self_check].concat());
    if std::env::var_os("HASHFIELD_UPDATE").is_some() {
        std::fs::write(ARCHIVE, manifest.pack()?)?;
    } else {
        let (mut lacking, spare) = manifest.differences();
        lacking.dedup();
        ensure(lacking.is_empty() && spare == 0, || {
            format!("the shipped PTX lacks {lacking:?}, and has {spare} modules too many. Run: {UPDATE}")
        })?;
    }
    let bytes = std::fs::metadata(ARCHIVE)?.len();
    ensure(bytes < MAX_BYTES, || format!("the shipped PTX takes {bytes} bytes"))
}

fn serves_others() -> Outcome {
    let photos = |is_neus, aabb_scale, detail, lens, subject, count| Job::Photos {
        is_neus,
        aabb_scale,
        detail,
        lens,
        subject,
        count,
    };
    let jobs = [
        photos(false, 1, 835.0, Lens::Pinhole, Subject::CutOut, 1),
        photos(false, 16, 300.0, DISTORTED, Subject::Wall, 71),
        photos(false, 4, 1500.0, Lens::Pinhole, Subject::Wall, 8),
        photos(false, 128, 900.0, Lens::Pinhole, Subject::Haze, 1500),
        photos(true, 1, 128.0, DISTORTED, Subject::Backdrop([0, 200, 0]), 5),
        photos(true, 32, 700.0, Lens::Pinhole, Subject::Room, 20),
        Job::Cloud(23),
        Job::Image([768, 512], 3),
        Job::Image([256, 256], 4),
        Job::Image([5, 3], 1),
        Job::Volume([64, 33, 20], 1),
    ];
    for (job, capability) in jobs.into_iter().zip([86, 90, 75, 120, 80].into_iter().cycle()) {
        for op in ops(&[job])? {
            let ptx = shipped::ptx(&op, capability).map_err(|error| format!("{job:?}: {error}. Is it up to date?"))?;
            ensure(ptx.contains(".entry") && !ptx.contains("/*"), || format!("{job:?} has PTX with blanks"))?;
        }
    }
    let custom = record(super::programs::trainer)?;
    let refusal = custom.iter().find_map(|op| shipped::ptx(op, 86).err()).ok_or("a model of one's own is shipped")?;
    ensure(refusal.to_string().contains("NVRTC"), || refusal.to_string())
}

fn ops(jobs: &[Job]) -> Outcome<Vec<Op>> {
    Ok(jobs.iter().map(|job| record(|device| job.run(device))).collect::<Outcome<Vec<_>>>()?.concat())
}
