//! Finding GPUs, and what each tier of them offers.

use std::cmp::Reverse;
use std::fmt;

use hashfield_core::block_on;
use hashfield_shaders::{Capabilities, Subgroups, WINDOW_WORDS};
use wgpu::{CooperativeScalarType, DeviceType, DownlevelFlags, Features, Limits};

use crate::IS_BROWSER;

/// How much of a GPU the shaders use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// WebGPU's default limits, and no feature.
    Baseline,
    /// The adapter's own limits, and whichever of subgroups and float atomics it has.
    Native,
    /// Cooperative matrices as well, for kernels that allow half precision.
    Matrix,
}

impl Tier {
    /// The next one down.
    pub(crate) fn below(self) -> Option<Self> {
        match self {
            Self::Baseline => None,
            Self::Native => Some(Self::Baseline),
            Self::Matrix => Some(Self::Native),
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Baseline => "baseline",
            Self::Native => "native",
            Self::Matrix => "matrix",
        })
    }
}

pub(crate) const NATIVE_FEATURES: Features = Features::SUBGROUP.union(Features::SHADER_FLOAT32_ATOMIC);
pub(crate) const MATRIX_FEATURES: Features = Features::EXPERIMENTAL_COOPERATIVE_MATRIX
    .union(Features::SHADER_F16)
    .union(Features::SUBGROUP)
    .union(Features::SUBGROUP_BARRIER);

/// A GPU, or a software imitation of one, as one graphics API presents it.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub(crate) adapter: wgpu::Adapter,
    pub(crate) info: wgpu::AdapterInfo,
    /// Whether it gets the shaders that are written for a GPU.
    pub(crate) unrolls: bool,
    /// Only SPIR-V loads matrices from arrays of vectors.
    pub(crate) matrices_need_scalars: bool,
    pub(crate) edit: Option<Edit>,
}

/// Changes a shader's source on its way to the compiler.
pub(crate) type Edit = fn(&str) -> String;

/// The adapters that can run the baseline tier, best first: discrete, integrated, then software. Empty without a driver.
pub fn adapters() -> Vec<Adapter> {
    block_on(async { Ok(adapters_async().await) }).unwrap_or_default()
}

/// As [`adapters`], without blocking. A browser offers one, and each call's opens only one device.
pub async fn adapters_async() -> Vec<Adapter> {
    let backends = wgpu::Instance::enabled_backend_features();
    if backends.is_empty() {
        return Vec::new();
    }
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    // Debug builds would load validation layers wherever they are installed. `WGPU_VALIDATION=1` still does.
    descriptor.flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(descriptor.with_env());
    let fastest =
        wgpu::RequestAdapterOptions { power_preference: wgpu::PowerPreference::HighPerformance, ..Default::default() };
    let found = match IS_BROWSER {
        true => instance.request_adapter(&fastest).await.into_iter().collect(),
        false => instance.enumerate_adapters(backends).await,
    };
    let mut adapters: Vec<_> = found
        .into_iter()
        .map(Adapter::new)
        .filter(|adapter| adapter.lack(&adapter.adapter.limits()).is_none())
        .collect();
    adapters.sort_by_key(|adapter| {
        // On Windows a GPU is listed once for each API, and they differ in features.
        let features = (adapter.adapter.features() & NATIVE_FEATURES).iter().count();
        Reverse((adapter.is_hardware(), adapter.is_discrete(), adapter.tier(), features))
    });
    adapters
}

/// `base`, with the limits that the shaders depend on raised to those of `other`.
pub(crate) fn compute_limits(base: Limits, other: &Limits) -> Limits {
    macro_rules! raised {
        ($($limit:ident),*) => { Limits { $($limit: base.$limit.max(other.$limit),)* ..base } };
    }
    raised!(
        max_buffer_size,
        max_storage_buffer_binding_size,
        max_storage_buffers_per_shader_stage,
        max_compute_workgroup_storage_size,
        max_compute_invocations_per_workgroup,
        max_compute_workgroup_size_x,
        max_compute_workgroups_per_dimension
    )
}

impl Adapter {
    pub(crate) fn new(adapter: wgpu::Adapter) -> Self {
        let info = adapter.get_info();
        let matrices_need_scalars = info.backend != wgpu::Backend::Vulkan;
        let this = Self { unrolls: false, matrices_need_scalars, info, adapter, edit: None };
        Self { unrolls: this.is_hardware() && !this.has_only_fxc(), ..this }
    }

    /// Whether its shaders go through DirectX's old compiler, which takes minutes over those that are written for a GPU.
    /// wgpu does not tell, but it offers subgroups only with the new one.
    pub(crate) fn has_only_fxc(&self) -> bool {
        self.info.backend == wgpu::Backend::Dx12 && !self.adapter.features().contains(Features::SUBGROUP)
    }

    /// The same with a GPU's shaders even if it is software, which is slow to compile them. For tests.
    pub fn unrolled(&self) -> Self {
        Self { unrolls: true, ..self.clone() }
    }

    /// The same with the matrix shaders that Metal gets. For tests.
    pub fn like_metal(&self) -> Self {
        Self { matrices_need_scalars: true, ..self.clone() }
    }

    /// The same with a compiler that sees each shader as `edit` leaves it: a faulty driver, for tests of the self-check.
    pub fn miscompiling(&self, edit: fn(&str) -> String) -> Self {
        Self { edit: Some(edit), ..self.clone() }
    }

    /// The name that its driver gives. A browser keeps that to itself.
    pub fn name(&self) -> String {
        if self.info.name.is_empty() { "the browser's adapter".into() } else { self.info.name.clone() }
    }

    /// `vulkan`, `metal`, `dx12` or `webgpu`.
    pub fn api(&self) -> String {
        self.info.backend.to_string()
    }

    /// Its API, and its driver's name and version.
    pub fn driver(&self) -> String {
        format!("{} {} {}", self.api(), self.info.driver, self.info.driver_info).trim_end().into()
    }

    /// False if it runs on the CPU.
    pub fn is_hardware(&self) -> bool {
        self.info.device_type != DeviceType::Cpu
    }

    pub(crate) fn is_discrete(&self) -> bool {
        self.info.device_type == DeviceType::DiscreteGpu
    }

    /// The highest tier that it claims to have.
    pub fn tier(&self) -> Tier {
        self.tier_of(self.adapter.features(), &self.adapter.limits())
    }

    /// The highest tier of one of its devices.
    pub(crate) fn tier_of(&self, features: Features, limits: &Limits) -> Tier {
        if features.contains(MATRIX_FEATURES) && self.matrix_tile(limits).is_some() {
            Tier::Matrix
        } else if features.intersects(NATIVE_FEATURES) || compute_limits(Limits::default(), limits) != Limits::default()
        {
            Tier::Native
        } else {
            Tier::Baseline
        }
    }

    /// What keeps a device with `limits` from the baseline tier, if anything.
    pub(crate) fn lack(&self, limits: &Limits) -> Option<String> {
        let needed = DownlevelFlags::COMPUTE_SHADERS | DownlevelFlags::SHADER_F16_IN_F32;
        let flags = needed.difference(self.adapter.get_downlevel_capabilities().flags);
        let mut lack = flags.iter_names().next().map(|(name, _)| format!("lacks {name}"));
        compute_limits(limits.clone(), &Limits::default()).check_limits_with_fail_fn(
            limits,
            true,
            |name, needs, has| {
                lack.get_or_insert(format!("has a {name} of {has}, and needs {needs}"));
            },
        );
        lack
    }

    fn subgroups(&self) -> Subgroups {
        // On Metal, wgpu gives the range of all the GPUs that Macs have had. Those of AMD and Intel pick a size for each
        // shader, which no probe can foretell. Apple's own have one, and the self-check sees that it is this.
        if self.info.backend == wgpu::Backend::Metal && self.info.name.starts_with("Apple") {
            return Subgroups { min: 32, max: 32 };
        }
        Subgroups { min: self.info.subgroup_min_size, max: self.info.subgroup_max_size }
    }

    /// The side of the largest cooperative matrices that the shaders can use within `limits`.
    pub(crate) fn matrix_tile(&self, limits: &Limits) -> Option<u32> {
        let lanes = self.subgroups();
        let suitable = self.adapter.features().contains(MATRIX_FEATURES)
            && limits.max_storage_buffers_per_shader_stage >= Capabilities::MATRIX_STORAGE_BUFFERS
            && limits.max_compute_workgroup_storage_size >= 32 << 10
            && lanes.max <= 64
            && 8 * lanes.max <= limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
        let shapes = self.adapter.cooperative_matrix_properties();
        let listed = |side: u32| {
            shapes.iter().any(|shape| {
                [shape.m_size, shape.n_size, shape.k_size] == [side; 3]
                    && (shape.ab_type, shape.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32)
            })
        };
        [16, 8].into_iter().find(|&side| suitable && side <= lanes.min && listed(side))
    }

    /// How many buffers a kernel can have on `tier` of one of its devices.
    pub(crate) fn bindings(device: &wgpu::Device, tier: Tier) -> u32 {
        let usual = Limits::default().max_storage_buffers_per_shader_stage;
        // Metal's buffers of all kinds share 31 places, and others gain nothing from more than this.
        let offered = device.limits().max_storage_buffers_per_shader_stage.min(2 * usual);
        match tier {
            Tier::Baseline => usual,
            Tier::Native => offered,
            Tier::Matrix => offered - (Capabilities::MATRIX_STORAGE_BUFFERS - usual),
        }
    }

    /// What the shaders of `tier` use of one of its devices, which has that tier.
    pub(crate) fn capabilities(&self, device: &wgpu::Device, tier: Tier) -> Capabilities {
        let (features, limits) = match tier {
            Tier::Baseline => (Features::empty(), Limits::default()),
            Tier::Native | Tier::Matrix => (device.features(), device.limits()),
        };
        // Some drivers compute addresses within a binding in signed 32-bit bytes.
        let bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31);
        Capabilities {
            subgroups: features.contains(Features::SUBGROUP).then(|| self.subgroups()),
            float_atomics: features.contains(Features::SHADER_FLOAT32_ATOMIC),
            matrix_tile: self.matrix_tile(&limits).filter(|_| tier == Tier::Matrix),
            matrices_need_scalars: self.matrices_need_scalars,
            workgroup_bytes: limits.max_compute_workgroup_storage_size,
            workgroup_threads: limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x),
            binding_words: (bytes / 4) as u32 / WINDOW_WORDS * WINDOW_WORDS,
            // Metal's 31 places hold two uniform buffers and the arrays' lengths too.
            storage_buffers: device.limits().max_storage_buffers_per_shader_stage.min(28),
            unroll: self.unrolls,
            ..Capabilities::BASELINE
        }
    }
}
