"""Where pictures go: a GIF, an MP4 file or a window."""

import io
import os
import time
from collections.abc import Callable, Generator
from pathlib import Path

import numpy as np
from PIL import Image

from neuroevo.errors import UserError
from neuroevo.system.files import partial_name, replace_file, write_atomically
from neuroevo.system.resources import has_display

FRAME_SECONDS = 0.03  # the least between frames; steps in between are not drawn
_LATE_FRAME_SECONDS = 0.2  # the same, for a window that is behind real time
_MOST_LAG_SECONDS = 0.25  # a window makes up for no more lost time than this

Picture = Callable[[], np.ndarray]  # draws the current step as RGB [height, width, 3]


class _Gif:
    def __init__(self, path: Path, frame_seconds: float) -> None:
        self.path = path
        self.frame_seconds = frame_seconds
        self.images: list[Image.Image] = []

    def add(self, pixels: np.ndarray) -> None:
        self.images.append(Image.fromarray(pixels).quantize(128, Image.Quantize.FASTOCTREE))

    def finish(self) -> None:
        # A GIF counts in hundredths of a second, so the frames take turns to be rounded up.
        hundredths = np.round(np.arange(len(self.images) + 1) * self.frame_seconds * 100)
        milliseconds = np.diff(hundredths) * 10
        first, *rest = self.images
        duration = milliseconds.tolist() if rest else milliseconds[0]
        file = io.BytesIO()
        first.save(file, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
        write_atomically(self.path, file.getvalue())

    def close(self) -> None:
        self.images.clear()


class _Mp4:
    def __init__(self, path: Path, frame_seconds: float) -> None:
        self.path = path
        self.partial = partial_name(path)
        self.frame_seconds = frame_seconds
        self.encoder: Generator[None, np.ndarray | None, None] | None = None

    def _start_encoder(self, width: int, height: int) -> Generator[None, np.ndarray | None, None]:
        import imageio_ffmpeg

        encoder = imageio_ffmpeg.write_frames(
            self.partial,
            (width, height),
            fps=1 / self.frame_seconds,
            quality=None,
            macro_block_size=1,
            ffmpeg_log_level="error",
            output_params=["-f", "mp4", "-preset", "veryfast", "-movflags", "+faststart"],
        )
        encoder.send(None)
        return encoder

    def add(self, pixels: np.ndarray) -> None:
        # H.264 needs an even height and width.
        height, width, _ = pixels.shape
        pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
        if self.encoder is None:
            self.encoder = self._start_encoder(width + width % 2, height + height % 2)
        self.encoder.send(np.ascontiguousarray(pixels))

    def finish(self) -> None:
        if self.encoder:
            self.encoder.close()
        replace_file(self.partial, self.path)

    def close(self) -> None:
        if self.encoder:
            self.encoder.close()
        self.partial.unlink(missing_ok=True)


class Video:
    """A GIF or MP4 file, by the path's suffix, that plays in real time.

    The file appears whole when `finish` is called, and otherwise not at all.
    """

    def __init__(self, path: Path, step_seconds: float) -> None:
        self.steps = 0
        self.steps_per_frame = max(1, int(np.ceil(FRAME_SECONDS / step_seconds - 1e-6)))
        writer = _Gif if path.suffix.lower() == ".gif" else _Mp4
        self.file = writer(path, self.steps_per_frame * step_seconds)

    def show(self, picture: Picture) -> None:
        if self.steps % self.steps_per_frame == 0:
            self.file.add(picture())
        self.steps += 1

    def finish(self) -> None:
        self.file.finish()

    def close(self) -> None:
        self.file.close()


class Window:
    """A window that keeps to real time, and drops frames where drawing is too slow for that."""

    def __init__(self, title: str, step_seconds: float) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame

        self.pygame = pygame
        self.step_seconds = step_seconds
        self.is_open = True
        self.due_at = 0.0  # when the current step should be shown, by time.monotonic()
        self.drawn_at = 0.0
        self.surface: pygame.Surface | None = None  # the first picture gives its size
        try:
            if has_display():
                pygame.display.init()
            if not has_display() or pygame.display.get_driver() == "offscreen":
                raise pygame.error("there is no display")
        except pygame.error as error:
            raise UserError(
                f"cannot open a window ({error}); write a video with --video FILE.mp4"
            ) from None
        pygame.display.set_caption(f"{title} (Esc closes)")

    def show(self, picture: Picture) -> None:
        if not self.is_open:
            return
        now = time.monotonic()
        self.due_at = max(self.due_at, now - _MOST_LAG_SECONDS) + self.step_seconds
        time.sleep(max(0.0, self.due_at - now))

        is_late = now > self.due_at
        least_interval = _LATE_FRAME_SECONDS if is_late else FRAME_SECONDS / 3
        if time.monotonic() - self.drawn_at < least_interval:
            return
        self._draw(picture())
        self.drawn_at = time.monotonic()
        if self._asked_to_close():
            self.close()

    def _draw(self, pixels: np.ndarray) -> None:
        pygame = self.pygame
        image = pygame.surfarray.make_surface(pixels.swapaxes(0, 1))
        if self.surface is None:
            self.surface = pygame.display.set_mode(image.get_size())
        self.surface.blit(image, (0, 0))
        pygame.display.flip()

    def _asked_to_close(self) -> bool:
        pygame = self.pygame
        for event in pygame.event.get():
            is_escape = event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
            if is_escape or event.type == pygame.QUIT:
                return True
        return False

    def close(self) -> None:
        self.is_open = False
        self.pygame.display.quit()
