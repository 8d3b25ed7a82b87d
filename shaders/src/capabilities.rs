//! What a device offers. Shaders branch on this, never on a vendor.

/// The range of subgroup sizes that a device may run a shader with: powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subgroups {
    /// The fewest lanes: at least 4.
    pub min: u32,
    /// The most lanes: at most 128.
    pub max: u32,
}

/// What shaders may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// Whether there are subgroup operations, and how wide.
    pub subgroups: Option<Subgroups>,
    /// Whether `atomicAdd` takes an `f32` in storage.
    pub float_atomics: bool,
    /// The side, 8 or 16, of square cooperative matrices that multiply f16 into f32. Implies `f16`, subgroups with a
    /// barrier and at least this many lanes, and [`MATRIX_STORAGE_BUFFERS`](Self::MATRIX_STORAGE_BUFFERS).
    pub matrix_tile: Option<u32>,
    /// Whether those matrices can be loaded only from arrays of scalars, as Metal's, and not from arrays of vectors.
    pub matrices_need_scalars: bool,
    /// Bytes of workgroup memory: at least 16 KiB.
    pub workgroup_bytes: u32,
    /// The most threads in a workgroup: at least 256.
    pub workgroup_threads: u32,
    /// The largest storage binding, in words.
    pub binding_words: u32,
    /// The most storage buffers that a shader can have. Only a table that spans several bindings takes more than 8, or
    /// [`MATRIX_STORAGE_BUFFERS`](Self::MATRIX_STORAGE_BUFFERS).
    pub storage_buffers: u32,
    /// Whether loops over registers are written out. A GPU needs constant indices to keep an array in registers; a
    /// software device only takes longer to compile them, and gets simpler dense layers too.
    pub unroll: bool,
    /// About how many cores it has, each of which runs a workgroup or two at a time. Launches that must be cut into a
    /// fixed number of pieces follow it.
    pub cores: u32,
    /// How much [work](crate::Launch::work) it does in a second. Windows resets a GPU that takes two over a submission.
    pub work_per_second: u64,
}

/// An H100 under Vulkan. The work is from the time that it takes to infer `bench/configs/grid3d-f4.json`.
const H100_CORES: u32 = 132;
const H100_WORK_PER_SECOND: u64 = 13_000_000_000_000;

impl Capabilities {
    /// How many storage buffers a shader with cooperative matrices may bind. Others keep to WebGPU's eight.
    pub const MATRIX_STORAGE_BUFFERS: u32 = 10;

    /// A GPU with WebGPU's default limits and no features.
    pub const BASELINE: Self = Self {
        subgroups: None,
        float_atomics: false,
        matrix_tile: None,
        matrices_need_scalars: false,
        workgroup_bytes: 16 << 10,
        workgroup_threads: 256,
        binding_words: 32 << 20,
        storage_buffers: 8,
        unroll: true,
        // Of a GPU that nobody has timed: launches are wide enough for the fastest, and short enough for a slow one.
        cores: H100_CORES,
        work_per_second: H100_WORK_PER_SECOND / 100,
    };

    /// A typical GPU with every feature but cooperative matrices.
    pub const NATIVE: Self = Self {
        subgroups: Some(Subgroups { min: 32, max: 32 }),
        float_atomics: true,
        workgroup_bytes: 48 << 10,
        workgroup_threads: 1024,
        binding_words: 1 << 28,
        storage_buffers: 16,
        ..Self::BASELINE
    };

    /// [`NATIVE`](Self::NATIVE) with cooperative matrices whose side is `tile`.
    pub const fn matrix(tile: u32) -> Self {
        Self { matrix_tile: Some(tile), ..Self::NATIVE }
    }

    /// The same on a device that was measured to have this [speed](hashfield_core::DeviceInfo::speed).
    pub fn at_speed(self, speed: f32) -> Self {
        // No API says how many cores there are. Too few pieces cost far more than too many, so this errs upwards.
        let cores =
            ((4.0 * speed * H100_CORES as f32) as u32).clamp(16, H100_CORES).next_power_of_two().min(H100_CORES);
        // Only software is slower than this, and it has no watchdog.
        let work_per_second = (speed.max(0.002) * H100_WORK_PER_SECOND as f32) as u64;
        Self { cores, work_per_second, ..self }
    }

    /// The same as if nobody had timed the device.
    pub(crate) fn untimed(self) -> Self {
        Self { cores: Self::BASELINE.cores, work_per_second: Self::BASELINE.work_per_second, ..self }
    }

    /// About how many workgroups fill the device: two rounds of its cores, as a power of two.
    pub(crate) fn filling_groups(&self) -> u32 {
        2 << self.cores.ilog2()
    }

    /// The most words that an op keeps for its rows between launches. More rows are taken in chunks.
    pub(crate) fn scratch_words(&self) -> u32 {
        self.binding_words.min(64 << 20)
    }
}
