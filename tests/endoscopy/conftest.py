import numpy as np
import pytest
from PIL import Image

from napari_polypcad.endoscopy.sources.generated import generate_clip, generate_frame, write_video


@pytest.fixture(scope="session")
def adenoma():
    """A generated frame and its mask."""
    return generate_frame(0)


@pytest.fixture(scope="session")
def hyperplastic():
    return generate_frame(1, neoplastic=False)


@pytest.fixture(scope="session")
def clip_path(tmp_path_factory):
    """A polyp in frames 0-11, darkness for over a second, and another polyp in frames 42-53."""
    dark = [np.full((480, 640, 3), 9, np.uint8)] * 30
    frames = [*list(generate_clip(0, 24))[:12], *dark, *list(generate_clip(1, 24, neoplastic=False))[:12]]
    write_video(path := tmp_path_factory.mktemp("clip") / "clip.mp4", frames)
    return path


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """Eight patients with one frame of each class, as folders and as a table."""
    folder, lines = tmp_path_factory.mktemp("labelled"), ["frame,mask,label,group,light"]
    (folder / "masks").mkdir()
    for seed in range(16):
        label, patient = ("neoplastic", "non-neoplastic")[seed % 2], f"p{seed // 2}"
        frame, mask = generate_frame(200 + seed, neoplastic=seed % 2 == 0)
        (folder / label / patient).mkdir(parents=True)
        Image.fromarray(frame).save(folder / label / patient / f"{seed}.jpg", quality=95)
        Image.fromarray(mask).save(folder / "masks" / f"{seed}.png")
        lines.append(f"{label}/{patient}/{seed}.jpg,masks/{seed}.png,{label},{patient},{'WL' if seed < 12 else 'NBI'}")
    (folder / "frames.csv").write_text("\n".join(lines))
    return folder
