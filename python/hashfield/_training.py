"""Training the built-in tasks."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from tqdm.auto import tqdm

from ._native import Device, Frame, Image, ImageFit, Mesh, Nerf, Scene, Sdf, Training, Volume, VolumeFit


class Trainer:
    """A training run. Iterating over it trains, and gives the progress as a dict many times a second.

    The loop can be left, by Ctrl-C too, and entered again.

    Args:
        subject: A `Scene` for a radiance field, a `Mesh` for a signed distance, or an `Image` or a `Volume` to fit.
        steps, seconds: How long to train; by default a minute. The learning rate falls towards the end.
        device: A `Device`, or a backend's name; by default the best there is.
        config: What to use instead of the defaults, or the file that holds it.
        seed: Decides the initial parameters and the samples.
        batch: The samples in a step.
        neus: Learns a surface from the photos of a scene.
        resume: A saved model to go on with.
    """

    def __init__(
        self,
        subject: Scene | Mesh | Image | Volume,
        *,
        steps: int | None = None,
        seconds: float | None = None,
        device: Device | str | None = None,
        config: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        seed: int | None = None,
        batch: int | None = None,
        neus: bool = False,
        resume: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(subject, (Scene, Mesh, Image, Volume)):
            raise TypeError(f"the subject must be a Scene, a Mesh, an Image or a Volume, not {type(subject).__name__}")
        text, file = (json.dumps(dict(config)), None) if isinstance(config, Mapping) else (None, config)
        settings = {"steps": steps, "seconds": seconds, "seed": seed, "batch": batch, "neus": neus, "resume": resume}
        self._training = Training(subject, device, {**settings, "config": text, "config_file": file})

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each dict has `steps`, `seconds`, `fraction`, `finished` and `loss`, and for a scene `psnr`."""
        while True:
            progress = self._training.advance()
            yield progress
            if progress["finished"]:
                return

    def run(self, progress: bool = True) -> None:
        """Trains until the budget is spent, with a bar on stderr if `progress`."""
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(total=1.0, bar_format=layout, disable=not progress) as bar:
            for now in self:
                bar.set_postfix({key: now[key] for key in ("steps", "loss", "psnr") if key in now}, refresh=False)
                bar.update(now["fraction"] - bar.n)

    def add_frames(self, frames: Sequence[Frame]) -> None:
        """Trains on these photos too, from the next step on. The model keeps the box that the first ones gave it."""
        self._training.add_frames(frames)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model with all that `resume` needs."""
        self._training.save(path)

    def finish(self) -> Any:
        """Ends the run, and gives its model: a `Nerf`, an `Sdf`, an `ImageFit` or a `VolumeFit`."""
        return self._training.finish()


@overload
def train(subject: Scene, *, progress: bool = True, **options: Any) -> Nerf: ...
@overload
def train(subject: Mesh, *, progress: bool = True, **options: Any) -> Sdf: ...
@overload
def train(subject: Image, *, progress: bool = True, **options: Any) -> ImageFit: ...
@overload
def train(subject: Volume, *, progress: bool = True, **options: Any) -> VolumeFit: ...
def train(subject: Scene | Mesh | Image | Volume, *, progress: bool = True, **options: Any) -> Any:
    """Runs a `Trainer` with these `options` to its end, and gives the model."""
    trainer = Trainer(subject, **options)
    trainer.run(progress)
    return trainer.finish()
