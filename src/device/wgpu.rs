//! The wgpu backend, if this build has it.

pub use self::adapters::{count, open, open_hardware};

pub const SOFTWARE: &str = "it emulates a GPU, far more slowly than the cpu backend runs";

#[cfg(feature = "wgpu")]
mod adapters {
    use hashfield_core::{Device, Error, Result};
    use hashfield_wgpu::{Adapter, adapters, adapters_async};

    use super::SOFTWARE;
    use crate::Tier;

    pub fn count() -> usize {
        adapters().len()
    }

    pub async fn open(index: Option<usize>, tier: Option<Tier>, checks_again: bool) -> Result<Device> {
        let all = at_least(index.unwrap_or(0)).await?;
        let tier = tier.map(|tier| match tier {
            Tier::Baseline => hashfield_wgpu::Tier::Baseline,
            Tier::Native => hashfield_wgpu::Tier::Native,
            Tier::Matrix => hashfield_wgpu::Tier::Matrix,
        });
        if checks_again {
            all[index.unwrap_or(0)].renew_check();
        }
        match (index, tier) {
            (None, None) => first_that_passes(&all).await,
            _ => all[index.unwrap_or(0)].open_checked_async(tier).await,
        }
    }

    pub async fn open_hardware() -> Result<Device> {
        match &at_least(0).await?[..] {
            [best, ..] if !best.is_hardware() => {
                Err(Error::unavailable("wgpu", format!("the best adapter is {}, and {SOFTWARE}", best.name())))
            }
            all => first_that_passes(all).await.inspect_err(|error| log::warn!("{error}")),
        }
    }

    /// Another GPU, or the same through another API, may stand in for the best. Software may not.
    async fn first_that_passes(all: &[Adapter]) -> Result<Device> {
        let mut device = all[0].open_checked_async(None).await;
        for next in all[1..].iter().filter(|adapter| adapter.is_hardware()) {
            let Err(error) = device else { break };
            log::warn!("{error}");
            device = next.open_checked_async(None).await;
        }
        device
    }

    /// The adapters, if one of them has this index.
    async fn at_least(index: usize) -> Result<Vec<Adapter>> {
        let all = adapters_async().await;
        match all.len() {
            0 if cfg!(target_family = "wasm") => {
                Err(Error::unavailable("wgpu", "the browser offers no WebGPU adapter"))
            }
            0 => Err(Error::unavailable("wgpu", "no Vulkan, Metal or DirectX 12 adapter was found")),
            count if index >= count => {
                Err(Error::unavailable("wgpu", format!("there is no adapter {index}: {count} were found")))
            }
            _ => Ok(all),
        }
    }
}

#[cfg(not(feature = "wgpu"))]
mod adapters {
    use hashfield_core::{Device, Result};

    use crate::Tier;
    use crate::device::left_out;

    pub fn count() -> usize {
        0
    }

    pub async fn open(_: Option<usize>, _: Option<Tier>, _: bool) -> Result<Device> {
        left_out("wgpu")
    }

    pub async fn open_hardware() -> Result<Device> {
        left_out("wgpu")
    }
}
