//! Drivers that miscompile, and a device that lacks kernels.

use std::any::Any;

use hashfield::demo::Demo;
use hashfield::nerf::{Budget, NerfTrainer};
use hashfield::spec::*;
use hashfield::{Array, Device, DeviceInfo, Error, Field, Result, Trainer};
use hashfield_core::backend::{self, BackendCounters, Executable, Pending, Timing};
use hashfield_core::op::Op;
use hashfield_core::{Prepared, View, check};

use crate::support::{Outcome, Suite, Target, close, ensure, equal};

pub fn add(suite: &mut Suite) {
    suite.on_targets(&[Target::Cpu, Target::Cuda], "self_check/passes", |target| {
        let speed = hashfield::block_on(check::examine(&target.open()?))?;
        ensure(speed > 0.0 && speed < 100.0, || format!("the speed is {speed}"))
    });
    #[cfg(feature = "wgpu")]
    planted::add(suite);
    suite.add("cpu/fallback/a_field_moves_in_the_middle_of_training", field_moves);
    suite.add("cpu/fallback/a_radiance_field_moves_to_be_rendered", radiance_field_moves);
}

#[cfg(feature = "wgpu")]
mod planted {
    use hashfield_wgpu::{Adapter, Tier, adapters};

    use super::*;

    type Edit = fn(&str) -> String;

    /// The tier that has the feature, a fault in it, and what the self-check should say.
    const FAULTS: [(&str, Tier, Edit, &str); 7] = [
        ("matrices", Tier::Matrix, |wgsl| wgsl.replace("coopLoad<Right>", "coopLoadT<Right>"), "a network's outputs"),
        ("refusal", Tier::Matrix, |wgsl| wgsl.replace("coopMultiplyAdd", "unknown"), "check_network"),
        ("float_atomics", Tier::Native, |wgsl| wgsl.replace("atomicAdd(&sums", "atomicStore(&sums"), "atomic sums"),
        ("shuffles", Tier::Native, |wgsl| wgsl.replace("subgroupShuffleXor", "subgroupShuffleUp"), "sums along rays"),
        ("lanes", Tier::Native, |wgsl| wgsl.replace("subgroupAdd(1u)", "subgroupAdd(2u)"), "its subgroups have"),
        ("f16", Tier::Baseline, |wgsl| wgsl.replace("unpack2x16float(first)", "unpack2x16snorm(first)"), "f16 table"),
        ("nan_guard", Tier::Baseline, |wgsl| wgsl.replace("< INFINITY_BITS", "<= ~0u"), "not finite"),
    ];

    pub fn add(suite: &mut Suite) {
        for (name, tier, edit, cause) in FAULTS {
            let target = if tier == Tier::Matrix { Target::WgpuMatrix } else { Target::WgpuNative };
            suite.on_targets(&[target], &format!("self_check/wrong_{name}"), move |target| {
                steps_down(&adapter(target)?.miscompiling(edit), tier, cause)
            });
        }
    }

    fn adapter(target: Target) -> Outcome<Adapter> {
        target.device()?;
        Ok(adapters().remove(0))
    }

    fn steps_down(adapter: &Adapter, faulty: Tier, cause: &str) -> Outcome {
        let said = match adapter.open_checked(None) {
            Ok(device) => {
                let DeviceInfo { tier, stepped_down, .. } = device.info();
                let is_lower = |lower: &Tier| *lower < faulty && lower.to_string() == *tier;
                ensure([Tier::Baseline, Tier::Native].iter().any(is_lower), || format!("it runs on the {tier} tier"))?;
                stepped_down.clone().unwrap_or_default()
            }
            Err(Error::Unavailable { cause, .. }) if faulty == Tier::Baseline => cause,
            Err(error) => return Err(error.into()),
        };
        ensure(said.contains(cause), || format!("{said:?} does not mention {cause:?}"))
    }
}

/// The CPU, posing as a GPU that lacks the kernels with one label.
struct Lacking {
    cpu: Device,
    info: DeviceInfo,
    label: &'static str,
}

fn lacking(label: &'static str) -> Device {
    let mut info = DeviceInfo::new("cuda", "a GPU".into(), String::new());
    info.prefers_half = true;
    Device::new(Lacking { cpu: hashfield_cpu::open(), info, label })
}

fn inner(view: &View) -> View {
    view.storage::<View>().slice(view.offset(), view.words())
}

impl backend::Backend for Lacking {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, label: &str, words: u32) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(self.cpu.zeros(label, words.into())?))
    }

    fn write(&self, view: &View, words: &[u32]) -> Result<()> {
        self.cpu.write(&inner(view), words)
    }

    fn read(&self, view: &View) -> Result<Box<dyn Pending>> {
        Ok(Box::new(self.cpu.read::<u32>(&inner(view))?.wait()?))
    }

    fn prepare(&self, ops: &[Op]) -> Result<Box<dyn Executable>> {
        if ops.iter().any(|op| op.label() == self.label) {
            return Err(Error::unavailable("cuda", "it is not shipped"));
        }
        let mut ops = ops.to_vec();
        ops.iter_mut().flat_map(Op::views_mut).for_each(|view| *view = inner(view));
        Ok(Box::new(OnCpu(self.cpu.prepare(&ops)?)))
    }

    fn finish(&self) -> Result<()> {
        self.cpu.finish()
    }

    fn counters(&self) -> BackendCounters {
        BackendCounters::default()
    }
}

struct OnCpu(Prepared);

impl Executable for OnCpu {
    fn run(&self) -> Result<()> {
        self.0.run()
    }

    fn profile(&self) -> Result<Vec<Timing>> {
        self.0.profile()
    }
}

fn field_moves() -> Outcome {
    let outputs = |device: Device, backends: [&str; 2]| -> Outcome<Vec<f32>> {
        let spec = FieldSpec::new(1, GridSpec::hash().levels(2)).network(Network::new(16, 1), 1);
        let points = Array::new(&device, 1, &[0.2, 0.5, 0.8])?;
        let field = Field::new(&device, &spec)?;
        equal("the first backend", &[device.info().backend], &backends[..1])?;
        let mut trainer = Trainer::new(field, Loss::L2, Adam::new(1e-2))?;
        let mut outputs = Vec::new();
        for _ in 0..2 {
            (0..5).try_for_each(|_| trainer.step(&points, &points))?;
            outputs.extend(trainer.field().infer(&points)?.to_vec()?);
        }
        equal("the last backend", &[device.info().backend], &backends[1..])?;
        Ok(outputs)
    };
    let moving = |label| lacking(label).or_else(hashfield_cpu::open);
    let unmoved = outputs(moving("nothing"), ["cuda"; 2])?;
    ensure(unmoved[..3] != unmoved[3..], || "training changes nothing".into())?;
    for device in [moving("infer"), moving("train").deterministic()] {
        close("the outputs", &outputs(device, ["cuda", "cpu"])?, &unmoved, 0.0, 0.0)?;
    }
    Ok(())
}

fn radiance_field_moves() -> Outcome {
    let scene = Demo::new().size(12).views(4, 1).scene()?;
    let view = |label| -> Outcome<_> {
        let device = lacking(label).or_else(hashfield_cpu::open);
        let mut trainer = NerfTrainer::options().budget(Budget::Steps(8)).batch(1024).start(&device, &scene)?;
        let mut view = Vec::new();
        for _ in 0..2 {
            (0..4).try_for_each(|_| trainer.step())?;
            view = trainer.model().render(scene.test()[0].camera())?.color.values().to_vec();
        }
        Ok((device.info().backend, view))
    };
    let [(stayed, expected), (moved, actual)] = [view("nothing")?, view("nerf_render")?];
    equal("the backends", &[stayed, moved], &["cuda", "cpu"])?;
    close("the view", &actual, &expected, 0.0, 0.0)
}
