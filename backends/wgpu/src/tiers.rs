//! Choosing the tier that a driver runs correctly, and fastest.

use hashfield_core::check::{self, Record};
use hashfield_core::{Device, Error, Result, block_on};

use crate::adapter::{Adapter, Tier};
use crate::connection::{Choice, Connection};
use crate::{IS_BROWSER, subgroups};

/// A lower tier is taken if it is this many times as fast: more than timings differ by chance.
const MARGIN: f32 = 1.25;

impl Adapter {
    /// A device that has passed the self-check: on `tier`, or else on the best that does. A tier that is named is checked
    /// again if it has failed before.
    ///
    /// # Errors
    /// [`Error::Unavailable`], with what the driver got wrong or refused.
    pub fn open_checked(&self, tier: Option<Tier>) -> Result<Device> {
        block_on(self.open_checked_async(tier))
    }

    /// As [`open_checked`](Self::open_checked), without blocking. A thread must finish one before it begins another.
    pub async fn open_checked_async(&self, tier: Option<Tier>) -> Result<Device> {
        if self.has_only_fxc() {
            log::warn!("{}: DirectX 12 gets slower kernels without dxcompiler.dll beside the program", self.name());
        }
        let mut examiner = Examiner { adapter: self, connection: None };
        let choice = match check::is_wanted() && tier <= Some(self.tier()) {
            true => examiner.choose(tier).await?,
            false => Choice::unchecked(tier.unwrap_or(self.tier())),
        };
        let connection = match examiner.connection.filter(|connection| connection.tier == choice.tier) {
            Some(connection) => connection,
            None => Connection::open(self, choice.tier).await?,
        };
        Ok(connection.device(choice).0)
    }

    /// Whether a lower tier might be the faster. Software is for tests, and slow to check; and a browser's tiers differ only
    /// in their limits.
    fn has_rivals(&self) -> bool {
        self.is_hardware() && !IS_BROWSER
    }

    /// Has [`open_checked`](Self::open_checked) check again, but for the tiers that have crashed a process.
    pub fn renew_check(&self) {
        self.record(self.adapter.features(), &self.adapter.limits()).renew();
    }

    /// The verdicts on a device of this adapter's that has `features` and `limits`.
    fn record(&self, features: wgpu::Features, limits: &wgpu::Limits) -> Record {
        let identity = format!("{:?} {features:?} {limits:?} {} {:?}", self.info, self.unrolls, self.edit);
        // What a test has broken says nothing of the real driver.
        if self.edit.is_some() { Record::in_folder(None, &identity) } else { Record::open(&identity) }
    }
}

impl Connection {
    /// The best tier of an application's device.
    pub async fn check(&self) -> Result<Choice> {
        if !check::is_wanted() {
            return Ok(Choice::unchecked(self.tier));
        }
        let mut record = self.adapter.record(self.gpu.device.features(), &self.gpu.device.limits());
        let examine = async |tier| self.examine(tier).await;
        choose(&self.adapter.name(), self.tier, self.adapter.has_rivals(), &mut record, examine).await
    }

    async fn examine(&self, tier: Tier) -> Result<f32> {
        let speed = check::examine(&self.device(Choice::unchecked(tier)).0).await?;
        let lanes = self.adapter.capabilities(&self.gpu.device, tier).subgroups;
        lanes.map_or(Ok(()), |lanes| subgroups::check(self, lanes)).map(|()| speed)
    }
}

/// Checks an adapter's tiers on as few devices as it can.
struct Examiner<'a> {
    adapter: &'a Adapter,
    connection: Option<Connection>,
}

impl Examiner<'_> {
    /// This `tier` or else the best, if it passes.
    async fn choose(&mut self, tier: Option<Tier>) -> Result<Choice> {
        let adapter = self.adapter;
        let mut record = adapter.record(adapter.adapter.features(), &adapter.adapter.limits());
        let mut examine = async |tier| self.examine(tier).await;
        let Some(tier) = tier else {
            return choose(&adapter.name(), adapter.tier(), adapter.has_rivals(), &mut record, examine).await;
        };
        record.forgive(&tier.to_string());
        let speed = record.speed_async(&tier.to_string(), async || examine(tier).await).await;
        let speed = speed.map_err(|error| unusable(&adapter.name(), tier, &error))?;
        Ok(Choice { speed: Some(speed), ..Choice::unchecked(tier) })
    }

    async fn examine(&mut self, tier: Tier) -> Result<f32> {
        let connection = match self.connection.take().filter(|connection| connection.tier >= tier) {
            Some(connection) => connection,
            None => Connection::open(self.adapter, tier).await?,
        };
        // A device that fails may be lost, so it is not kept.
        let speed = connection.examine(tier).await;
        speed.inspect(|_| self.connection = Some(connection))
    }
}

/// The tier from `best` down that is right and, if it `has_rivals`, not slower than the next. Logs why it stepped down.
async fn choose(
    name: &str,
    best: Tier,
    has_rivals: bool,
    record: &mut Record,
    mut examine: impl AsyncFnMut(Tier) -> Result<f32>,
) -> Result<Choice> {
    let mut speed_of = async |record: &mut Record, tier: Tier| {
        record.speed_async(&tier.to_string(), async || examine(tier).await).await
    };
    let (mut tier, mut reasons, mut is_faulty) = (best, Vec::new(), false);
    let speed = loop {
        let (speed, below) = match (speed_of(record, tier).await, tier.below()) {
            (Ok(speed), Some(below)) if has_rivals => (speed, below),
            (Ok(speed), _) => break speed,
            (Err(error), None) => return Err(unusable(name, tier, &error)),
            (Err(error), Some(below)) => {
                reasons.push(format!("on the {tier} tier, {error}"));
                (tier, is_faulty) = (below, true);
                continue;
            }
        };
        match speed_of(record, below).await {
            Ok(rival) if rival > MARGIN * speed => {
                // It was timed first, perhaps before the GPU's clock had risen.
                if record.has_news() {
                    record.forget(&tier.to_string());
                }
                match speed_of(record, tier).await {
                    Ok(speed) if rival > MARGIN * speed => {
                        reasons.push(format!("the {tier} tier takes {:.1} times as long", rival / speed));
                    }
                    _ => continue,
                }
            }
            // The matrix tier runs the native tier's shaders for whatever is not in f16.
            Err(Error::Device { .. }) if tier == Tier::Matrix => {}
            _ => break speed,
        }
        tier = below;
    };
    let stepped_down = (tier < best).then(|| reasons.join("; "));
    if let Some(reasons) = &stepped_down {
        let level = if is_faulty || record.has_news() { log::Level::Warn } else { log::Level::Info };
        log::log!(level, "{name} runs on the {tier} tier: {reasons}");
    }
    Ok(Choice { tier, speed: Some(speed), stepped_down })
}

fn unusable(name: &str, tier: Tier, error: &Error) -> Error {
    Error::unavailable("wgpu", format!("{name} cannot be used: on the {tier} tier, {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Tier::{Baseline, Matrix, Native};

    /// The tier for a device whose timings, lowest tier first, come out so in turn. No timing is a wrong answer.
    fn chosen(timings: [&[f32]; 3]) -> Option<Tier> {
        let (mut record, mut left) = (Record::in_folder(None, &format!("{timings:?}")), timings.map(<[f32]>::iter));
        let examine = async |tier: Tier| left[tier as usize].next().copied().ok_or(check::failure("it errs"));
        let first = block_on(choose("a GPU", Matrix, true, &mut record, examine)).ok();
        assert!(left.iter().skip(1).all(|left| left.len() == 0), "{timings:?}");
        drop(record);
        let mut record = Record::in_folder(None, &format!("{timings:?}"));
        let again = choose("a GPU", Matrix, true, &mut record, async |tier| panic!("{tier} is checked again"));
        assert_eq!(block_on(again).ok(), first);
        first.map(|choice| choice.tier)
    }

    #[test]
    fn the_highest_tier_wins_unless_it_is_wrong_or_clearly_slower() {
        assert_eq!(chosen([&[9.0], &[1.1], &[1.0]]), Some(Matrix));
        assert_eq!(chosen([&[1.0], &[2.0], &[0.5, 3.0]]), Some(Matrix));
        assert_eq!(chosen([&[1.0], &[2.0], &[0.5, 0.5]]), Some(Native));
        assert_eq!(chosen([&[1.0], &[2.0], &[]]), Some(Native));
        assert_eq!(chosen([&[], &[2.0], &[]]), Some(Native));
        assert_eq!(chosen([&[4.0], &[2.0, 2.0], &[]]), Some(Baseline));
        assert_eq!(chosen([&[1.0], &[], &[3.0]]), Some(Baseline));
        assert_eq!(chosen([&[], &[], &[]]), None);
    }
}
