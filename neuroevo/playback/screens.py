"""Where pictures go: a GIF, an MP4 file or a window."""

import io
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from neuroevo.errors import UserError
from neuroevo.system.files import partial_name, write_atomically
from neuroevo.system.resources import has_display

FRAME_SECONDS = 0.03  # the least between frames; steps in between are not drawn

Picture = Callable[[], np.ndarray]


class Video:
    """Plays in real time. The file appears whole when `finish` is called, and otherwise not at all."""

    def __init__(self, path: Path, step_seconds: float) -> None:
        self.path, self.partial, self.steps = path, partial_name(path), 0
        self.stride = max(1, int(np.ceil(FRAME_SECONDS / step_seconds - 1e-6)))
        self.seconds = self.stride * step_seconds
        self.images: list[Image.Image] = []
        self.encoder: Any = None

    def show(self, picture: Picture) -> None:
        self.steps += 1
        if (self.steps - 1) % self.stride:
            return
        pixels = picture()
        if self.path.suffix.lower() == ".gif":
            self.images.append(Image.fromarray(pixels).quantize(128, Image.Quantize.FASTOCTREE))
            return
        pixels = np.pad(
            pixels, [(0, len(pixels) % 2), (0, pixels.shape[1] % 2), (0, 0)], "edge"
        )  # H.264 needs it
        if self.encoder is None:
            import imageio_ffmpeg

            self.encoder = imageio_ffmpeg.write_frames(
                self.partial, pixels.shape[1::-1], fps=1 / self.seconds, quality=None, macro_block_size=1,
                ffmpeg_log_level="error", output_params=["-f", "mp4", "-preset", "veryfast", "-movflags", "+faststart"],
            )  # fmt: skip
            self.encoder.send(None)
        self.encoder.send(np.ascontiguousarray(pixels))

    def finish(self) -> None:
        if self.encoder:
            self.encoder.close()
            self.partial.replace(self.path)
            return
        # A GIF counts in hundredths of a second, so the frames take turns to be rounded up.
        durations = np.diff(np.round(np.arange(len(self.images) + 1) * self.seconds * 100)) * 10
        first, *rest = self.images
        timing = durations.tolist() if rest else durations[0]
        first.save(
            file := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=timing, loop=0
        )
        write_atomically(self.path, file.getvalue())

    def close(self) -> None:
        if self.encoder:
            self.encoder.close()
        self.partial.unlink(missing_ok=True)


class Window:
    """Keeps to real time, and leaves out frames where drawing is too slow for that."""

    def __init__(self, title: str, step_seconds: float) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame

        self.pygame, self.step_seconds, self.is_open = pygame, step_seconds, True
        self.due, self.drawn, self.screen = 0.0, 0.0, None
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
        pygame, now = self.pygame, time.monotonic()
        self.due = max(self.due, now - 0.25) + self.step_seconds
        time.sleep(max(0.0, self.due - now))
        if time.monotonic() - self.drawn < (0.2 if now > self.due else FRAME_SECONDS / 3):
            return
        image = pygame.surfarray.make_surface(picture().swapaxes(0, 1))
        screen = self.screen = self.screen or pygame.display.set_mode(image.get_size())
        screen.blit(image, (0, 0))
        pygame.display.flip()
        self.drawn = time.monotonic()
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (
                event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
            ):
                self.close()

    def close(self) -> None:
        self.is_open = False
        self.pygame.display.quit()
