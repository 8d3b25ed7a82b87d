use std::path::Path;

use hashfield::fit::{Budget, FitOptions, Summary};
use hashfield::{Backend, Camera, CameraPath, ColorSpace, FloatPicture, Keyframe, Scene};

use super::super::navigator::Navigator;
use super::super::subject::{Fitted, Layer};
use super::*;

/// A model that is bright below the optical axis and dark above it, and has no normals.
struct Horizon;

impl Subject for Horizon {
    fn render(&self, shot: &Shot) -> Result<Vec<Pixel>> {
        let Camera { size: [width, height], principal, .. } = shot.camera;
        let pixel = |index: u32| [f32::from(f64::from(index / width) >= principal[1]), 0.0, 0.0, 1.0];
        match shot.layer {
            Layer::Normals => Err(Error::invalid("no normals")),
            _ => Ok((0..width * height).map(pixel).collect()),
        }
    }
}

fn learner(steps: u64) -> Box<dyn Subject> {
    let picture = FloatPicture::new([2, 2], 1, ColorSpace::Srgb, vec![0.1, 0.9, 0.5, 0.3]).unwrap();
    let model = FitOptions::new().budget(Budget::Steps(steps)).start(&Backend::Cpu.open().unwrap(), &picture).unwrap();
    Box::new(Fitted { model, extent: [2.0, 2.0, 0.0] })
}

#[test]
fn an_export_is_what_the_window_shows_and_replaces_no_file_of_the_users() {
    let folder = tempfile::tempdir().unwrap();
    let (mut worker, events) = by_hand(Box::new(Horizon), &folder.path().join("model"));
    let path = CameraPath::new([0.0, 0.1].map(|time| Keyframe::of(&shot([4, 6]).camera, time)).into()).unwrap();
    std::fs::write(folder.path().join("mine.png"), "mine").unwrap();
    let mut export = |name: &str| {
        let file = folder.path().join(name);
        worker.handle(Request::Export(Export { file: file.clone(), shot: shot([4, 6]), path: Some(path.clone()) }));
        matches!(events.try_recv(), Ok(Event::Saved(_))).then_some(file)
    };
    let picture = FloatPicture::open(export("view.png").unwrap()).unwrap();
    assert_eq!(picture.values().iter().step_by(4 * 4).copied().collect::<Vec<_>>(), [0.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
    let cameras = Scene::open_cameras(export("path.json").unwrap(), [1, 1]).unwrap();
    assert_eq!((cameras.len(), cameras[3].1.pose), (4, shot([4, 6]).camera.pose));
    assert!(export("film.gif").is_some());
    assert_eq!(["mine.png", "mesh.glb", "notes.txt"].map(export), [None, None, None]);
    assert_eq!(std::fs::read(folder.path().join("mine.png")).unwrap(), b"mine");
}

fn shot(size: [u32; 2]) -> Shot {
    Shot::new(Navigator::facing(2.0, 2.0).camera(size))
}

/// A worker that the test gives its turns.
fn by_hand(subject: Box<dyn Subject>, output: &Path) -> (Worker, Receiver<Event>) {
    let (outbox, events) = mpsc::channel();
    (
        Worker::new(subject, Outputs::default(), output.to_owned(), Box::new(move |event| outbox.send(event).unwrap())),
        events,
    )
}

fn until_idle(worker: &mut Worker, events: &Receiver<Event>) -> Vec<Event> {
    assert!((0..10_000).any(|_| !worker.work()), "the worker never rests");
    events.try_iter().collect()
}

fn pictures(events: &[Event]) -> Vec<&Picture> {
    events.iter().filter_map(|event| if let Event::Picture(picture) = event { Some(picture) } else { None }).collect()
}

#[test]
fn only_the_latest_shot_is_rendered_small_first_and_then_whole() {
    let (mut worker, events) = by_hand(Box::new(Horizon), "unused".as_ref());
    worker.handle(Request::Show(shot([30, 900])));
    worker.handle(Request::Show(shot([400, 300])));
    let events = until_idle(&mut worker, &events);
    let pictures = pictures(&events);
    assert_eq!(pictures[0].shot.camera.size, [64, 48]);
    let last = pictures[pictures.len() - 1];
    assert_eq!(last.shot, shot([400, 300]));
    assert!(last.pixels == [[0, 0, 0, 255], [255, 0, 0, 255]].map(|pixel| vec![pixel; 400 * 150]).concat());
}

#[test]
fn a_failed_picture_is_told_once_and_the_next_shot_works() {
    let (mut worker, events) = by_hand(Box::new(Horizon), "unused".as_ref());
    worker.handle(Request::Show(Shot { layer: Layer::Normals, ..shot([8, 8]) }));
    assert!(matches!(until_idle(&mut worker, &events)[..], [Event::Failed(_)]));
    worker.handle(Request::Show(shot([8, 8])));
    assert!(matches!(until_idle(&mut worker, &events)[..], [Event::Picture(_)]));
}

#[test]
fn training_pauses_goes_on_and_ends_with_a_save_and_a_true_picture() {
    let folder = tempfile::tempdir().unwrap();
    let [output, early] = ["output", "early"].map(|name| folder.path().join(name));
    let (mut worker, events) = by_hand(learner(150), &output);
    worker.handle(Request::Show(shot([2, 2])));
    assert!((0..3).all(|_| worker.work()));
    worker.handle(Request::Pause(true));
    let steps = worker.outcome.steps;
    until_idle(&mut worker, &events);
    assert!((1..150).contains(&steps) && worker.outcome.steps == steps && !output.exists());

    worker.handle(Request::Save(folder.path().join("missing/model")));
    worker.handle(Request::Save(early.clone()));
    assert!(matches!(until_idle(&mut worker, &events)[..], [Event::Failed(_), Event::Saved(_)]));
    assert_eq!(Summary::read(&early).unwrap().steps, steps);

    worker.handle(Request::Pause(false));
    let events = until_idle(&mut worker, &events);
    assert_eq!(Summary::read(&output).unwrap().steps, 150);
    let last = pictures(&events).pop().unwrap();
    assert!(last.pixels.iter().zip([26, 230, 128, 77]).all(|(pixel, grey)| pixel[0].abs_diff(grey) <= 5));
    assert!(worker.outcome.failure.is_none());
}

#[test]
fn closing_the_window_saves_the_output() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("model");
    let (link, thread) = Worker::spawn(learner(u64::MAX), Outputs::default(), output.clone(), || {});
    assert!(matches!(link.events.recv(), Ok(Event::Progress(_))));
    drop(link);
    let outcome = thread.join().unwrap();
    assert!(outcome.steps > 0 && outcome.saved.as_ref() == Some(&output));
    assert_eq!(Summary::read(&output).unwrap().steps, outcome.steps);
}
