//! Frames that are added while a model trains.

use hashfield::nerf::{Budget, Refine};
use hashfield::{Frame, Pose};
use hashfield_core::Device;

use crate::ball::{Ball, VIEWS, finish, learnt, options};
use crate::support::{Outcome, Suite, Target, ensure, equal, refused};

pub fn add(suite: &mut Suite) {
    suite.on_every_device("growing/the_far_side_is_learnt_once_it_is_seen", the_far_side_is_learnt);
    suite.on_targets(&[Target::Cpu], "growing/nothing_is_lost", |target| nothing_is_lost(target.device()?));
}

/// Those from below, and the others.
fn halves() -> Outcome<(Vec<Frame>, Vec<Frame>)> {
    Ok(Ball::UNIT.frames(VIEWS)?.into_iter().partition(|frame| frame.camera().pose.position[2] < -2.0))
}

fn the_far_side_is_learnt(device: &Device) -> Outcome {
    let (first, more) = halves()?;
    let scene = Ball::UNIT.scene_of(first, Ball::UNIT.frames(3)?)?;
    let mut trainer = options()?.budget(Budget::Steps(250)).start(device, &scene)?;
    (0..64).try_for_each(|_| trainer.step())?;
    let before = trainer.model().evaluate(&scene.test()[2..])?.psnr;
    ensure(before < 20.0, || format!("{before:.2} dB from above, unseen"))?;
    more.chunks(20).try_for_each(|frames| trainer.add_frames(frames))?;
    finish(&mut trainer)?;
    equal("the cameras", &[trainer.model().cameras().len()], &[VIEWS as usize])?;
    learnt(trainer.model(), &scene).map(drop)
}

fn nothing_is_lost(device: &Device) -> Outcome {
    let (first, more) = halves()?;
    let scene = Ball::UNIT.scene_of(first, Ball::UNIT.frames(3)?)?;
    let mut trainer = options()?.refine(Refine::Poses).start(device, &scene)?;
    (0..20).try_for_each(|_| trainer.step())?;
    let before = trainer.model().summary()?.refined;

    let away = more[1].clone().with_pose(Pose::look_at([9.0; 3], [10.0; 3], [0.0, 0.0, 1.0]))?;
    refused(trainer.add_frames(&[more[0].clone(), away]), "looks away")?;
    let timed = Frame::new("timed", more[0].camera().at_time(1.0), more[0].load()?)?;
    refused(trainer.add_frames(&[timed]), "time")?;
    trainer.add_frames(&[])?;
    equal("the corrections", &trainer.model().summary()?.refined, &before)?;

    trainer.add_frames(&more[..2])?;
    let after = trainer.model().summary()?.refined;
    equal("the earlier corrections", &after[..after.len() - 2], &before)?;
    let split = trainer.model().split().ok_or("there is no split")?;
    let sides = [&more[0], &more[2], &scene.test()[0]].map(|frame| split.is_trained(frame));
    equal("the split", &sides, &[Some(true), None, Some(false)])?;
    Ok(trainer.step()?)
}
