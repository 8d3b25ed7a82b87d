//! Frames as a video or an animated GIF.

use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::{Error, FloatPicture, Result, file};

/// From 1, the best palette, to 30, the fastest.
const PALETTE_SPEED: i32 = 10;

/// How a film is written.
///
/// ```no_run
/// # fn example(nerf: &hashfield::nerf::Nerf) -> hashfield::Result<()> {
/// let frames = nerf.orbit(120).into_iter().map(|camera| Ok(nerf.render(&camera)?.color));
/// hashfield::export::Film::new(30.0)?.save("orbit.mp4", frames)
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Film {
    fps: f64,
}

/// Each frame's size, and its bytes of red, green and blue.
type Frames<'a> = &'a mut dyn Iterator<Item = io::Result<([u32; 2], Vec<u8>)>>;

impl Film {
    /// The extensions of the files that [`save`](Self::save) writes. All but GIF need the program `ffmpeg`.
    pub const WRITES: &[&str] = &["mp4", "mov", "mkv", "webm", "gif"];

    /// With so many frames a second.
    ///
    /// # Errors
    /// Unless that is from 0.1 to 240.
    pub fn new(fps: f64) -> Result<Self> {
        match (0.1..=240.0).contains(&fps) {
            true => Ok(Self { fps }),
            false => Err(Error::invalid(format!("a film must have from 0.1 to 240 frames a second, not {fps}"))),
        }
    }

    /// Writes the `frames`, on black, as they come. The file is replaced atomically. A video is H.264, or VP9 in a `.webm`,
    /// and an odd side repeats its last pixels.
    ///
    /// # Errors
    /// The first among the frames. Also if the extension is another, there is no frame, their sizes differ, ffmpeg is
    /// missing or fails, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>, frames: impl IntoIterator<Item = Result<FloatPicture>>) -> Result<()> {
        let (path, mut first_size, mut failure) = (path.as_ref(), None, None);
        let mut frames = frames.into_iter().map(|frame| {
            let frame = frame.map_err(|error| io::Error::other(failure.insert(error).clone()))?;
            if *first_size.get_or_insert(frame.size()) != frame.size() {
                return Err(io::Error::other("the frames of a film must all have one size"));
            }
            let picture = frame.on_background([0.0; 3]).to_picture();
            Ok((frame.size(), picture.pixels().iter().flat_map(|&[red, green, blue, _]| [red, green, blue]).collect()))
        });
        let written = match path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase().as_str() {
            "gif" => file::replace(path, |file| self.gif(&mut frames, file)),
            other if Self::WRITES.contains(&other) => self.video(&mut frames, path, other),
            _ => Err(io::Error::other("a film's name must end in .mp4, .mov, .mkv, .webm or .gif")),
        };
        written.map_err(|cause| failure.unwrap_or_else(|| Error::file(path, cause)))
    }

    fn gif(&self, frames: Frames, file: &mut dyn Write) -> io::Result<()> {
        let first = frames.next().ok_or_else(no_frames)??;
        let [width, height] = first.0.map(|side| side as u16);
        let mut encoder = gif::Encoder::new(file, width, height, &[]).map_err(io::Error::other)?;
        encoder.set_repeat(gif::Repeat::Infinite).map_err(io::Error::other)?;
        // Delays are whole hundredths of a second, and browsers slow down any below two.
        let due = |frame: u32| (100.0 * f64::from(frame) / self.fps).round();
        for (index, frame) in (0..).zip([Ok(first)].into_iter().chain(frames)) {
            let mut frame = gif::Frame::from_rgb_speed(width, height, &frame?.1, PALETTE_SPEED);
            frame.delay = (due(index + 1) - due(index)).max(2.0) as u16;
            encoder.write_frame(&frame).map_err(io::Error::other)?;
        }
        encoder.into_inner().map(drop).map_err(io::Error::other)
    }

    fn video(&self, frames: Frames, path: &Path, extension: &str) -> io::Result<()> {
        let ([width, height], first) = frames.next().ok_or_else(no_frames)??;
        let target = file::resolve(path)?;
        let staged = file::stage(&target, &format!(".{extension}"))?;
        // A file, since ffmpeg would block on a pipe that nobody reads meanwhile.
        let mut complaints = file::stage(&target, ".log")?;
        let codec = if extension == "webm" { "libvpx-vp9 -crf 24 -b:v 0" } else { "libx264 -crf 17" };
        // Colour is stored for pairs of pixels.
        let (right, bottom) = (width % 2, height % 2);
        let arguments = format!(
            "-v error -y -f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {} -i - -c:v {codec} -pix_fmt yuv420p \
             -vf pad={}:{},fillborders=right={right}:bottom={bottom}:mode=smear,scale=out_color_matrix=bt709 \
             -colorspace bt709 -color_primaries bt709 -color_trc iec61966-2-1",
            self.fps,
            width + right,
            height + bottom
        );
        let mut command = Command::new("ffmpeg");
        command.args(arguments.split(' ')).arg(staged.path());
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(complaints.reopen()?);
        let mut ffmpeg = command.spawn().map_err(|cause| {
            io::Error::other(format!(
                "a video needs ffmpeg, which cannot be run: {cause}. Install it, as with `apt install ffmpeg`, \
                 `brew install ffmpeg` or `winget install ffmpeg`, or write a .gif or a folder of frames"
            ))
        })?;
        let mut pipe = ffmpeg.stdin.take().expect("it is piped");
        let fed = [Ok(first)]
            .into_iter()
            .chain(frames.map(|frame| Ok(frame?.1)))
            .try_for_each(|it: io::Result<_>| pipe.write_all(&it?));
        drop(pipe);
        if !ffmpeg.wait()?.success() {
            let mut text = String::new();
            complaints.rewind().and_then(|()| complaints.read_to_string(&mut text))?;
            return Err(io::Error::other(format!(
                "ffmpeg failed: {}",
                text.lines().next().unwrap_or("it gave no reason")
            )));
        }
        fed?;
        target.exists().then(|| file::check_writable(&target)).transpose()?;
        Ok(staged.persist(target).map(drop)?)
    }
}

fn no_frames() -> io::Error {
    io::Error::other("a film needs a frame")
}
