"""Undistortion against OpenCV and COLMAP, and chunks against PyTorch's own reading of them."""

import io
import json

import cv2
import numpy as np
import pycolmap
import torch
from harness import Scratch, tallow
from PIL import Image

WIDTH, HEIGHT = 160, 120
PINHOLE = [90, 95, 83, 57]
Y, X = np.indices((HEIGHT, WIDTH))
PHOTO = (128 + 100 * np.dstack([np.sin(X / 5), np.sin(Y / 5), np.sin((X + Y) / 7)])).astype(np.uint8)


def matrix(fx, fy, cx, cy):
    """OpenCV has pixels' centres at whole numbers."""
    return np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])


def maps_of(camera):
    """What stands for OpenCV's `initUndistortRectifyMap` with one of pycolmap's cameras."""

    def make_maps(_pinhole, _lens, _rotation, delivered, _size, _type):
        rays = np.dstack([X, Y, np.ones_like(X)]).reshape(-1, 3) @ np.linalg.inv(delivered).T
        pixels = (camera.img_from_cam(rays) - 0.5).reshape(HEIGHT, WIDTH, 2).astype(np.float32)
        return pixels[..., 0].copy(), pixels[..., 1].copy()

    return make_maps


def write_model(folder, camera):
    """pycolmap writes the binary files, so the model's id and its number of parameters are its own."""
    model = pycolmap.Reconstruction()
    model.add_camera_with_trivial_rig(camera)
    model.add_image_with_trivial_frame(pycolmap.Image(name="a.png", camera_id=1, image_id=1), pycolmap.Rigid3d())
    model.write_binary(folder)


class Lenses(Scratch):
    def verify(self, lens, make_maps):
        (self.dir / "images").mkdir(exist_ok=True)
        Image.fromarray(PHOTO).save(self.dir / "images/a.png")
        flags = "--bucket", f"{HEIGHT}x{WIDTH}:1+0:1", "--png", self.dir / ".sheets"
        [batch] = tallow("scenes", "batches", self.dir, *flags)
        delivered = matrix(*batch["intrinsics"][0][0])
        maps = make_maps(matrix(*PINHOLE), np.array(lens), np.eye(3), delivered, (WIDTH, HEIGHT), cv2.CV_32FC1)
        expected = cv2.remap(PHOTO, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(int)
        found = np.asarray(Image.open(self.dir / ".sheets/batch-00000.png"))[3:-3, 3:-3]
        self.assertLessEqual(np.abs(found - expected).max(), 1)
        self.assertGreater(np.abs(PHOTO - expected).max(), 20)

    def test_colmaps_models(self):
        bent = [-0.2, 0.05, 0.004, -0.006]
        rational = [0.4, 0.1, 0.004, -0.006, 0.02, 0.1, -0.03, 0.01]
        fisheye = [-0.05, 0.02, -0.01, 0.004]
        (self.dir / "images.txt").write_text("1 1 0 0 0 0 0 0 1 a.png\n\n")
        for model, lens, make_maps in [
            ("OPENCV", bent, cv2.initUndistortRectifyMap),
            ("FULL_OPENCV", rational, cv2.initUndistortRectifyMap),
            ("OPENCV_FISHEYE", fisheye, cv2.fisheye.initUndistortRectifyMap),
        ]:
            with self.subTest(model):
                words = " ".join(map(str, [1, model, WIDTH, HEIGHT, *PINHOLE, *lens]))
                (self.dir / "cameras.txt").write_text(words)
                self.verify(lens, make_maps)

    def test_the_models_that_only_colmap_has(self):
        one_focal = [PINHOLE[0], *PINHOLE[2:]]
        for model, parameters in [
            ("SIMPLE_DIVISION", [*one_focal, -0.2]),
            ("DIVISION", [*PINHOLE, 0.1]),
            ("SIMPLE_FISHEYE", one_focal),
            ("FISHEYE", PINHOLE),
            ("EUCM", [*PINHOLE, 0.6, 1.1]),
        ]:
            with self.subTest(model):
                camera = pycolmap.Camera(camera_id=1, model=model, width=WIDTH, height=HEIGHT, params=parameters)
                write_model(self.dir, camera)
                self.verify([], maps_of(camera))

    def test_a_panorama_is_named(self):
        size = {"width": WIDTH, "height": HEIGHT}
        write_model(self.dir, pycolmap.Camera(camera_id=1, model="EQUIRECTANGULAR", params=[WIDTH, HEIGHT], **size))
        with self.assertRaisesRegex(AssertionError, "EQUIRECTANGULAR is not supported: it is a panorama"):
            tallow("scenes", "info", self.dir)

    def test_the_same_models_in_json(self):
        frames = [{"file_path": "images/a.png", "transform_matrix": np.eye(4).tolist()}]
        rational = dict(k1=0.4, k2=0.1, p1=0.004, p2=-0.006, k3=0.02, k4=0.1, k5=-0.03, k6=0.01)
        for model, lens, make_maps in [
            ("FULL_OPENCV", rational, cv2.initUndistortRectifyMap),
            ("OPENCV_FISHEYE", dict(k1=-0.05, k2=0.02, k3=-0.01, k4=0.004), cv2.fisheye.initUndistortRectifyMap),
        ]:
            with self.subTest(model):
                cameras = {"camera_model": model, "fxfycxcy": PINHOLE, "frames": frames, **lens}
                (self.dir / "transforms.json").write_text(json.dumps(cameras))
                self.verify(list(lens.values()), make_maps)


class Chunks(Scratch):
    def test_more_frames_than_stay_in_memory(self):
        file = io.BytesIO()
        Image.fromarray(PHOTO[:9, :16]).save(file, "jpeg")
        image = torch.tensor(list(file.getvalue()), dtype=torch.uint8)
        torch.manual_seed(0)
        saved = {}
        for chunk in range(20):
            scenes = []
            for key in (f"{chunk:02}{scene:02}" for scene in range(10)):
                rotations = torch.linalg.matrix_exp((noise := torch.randn(280, 3, 3)) - noise.mT)
                w2c = torch.cat([rotations, torch.randn(280, 3, 1)], 2)
                saved[key] = torch.cat([0.3 + torch.rand(280, 6), w2c.flatten(1)], 1)
                scenes.append({"key": key, "cameras": saved[key], "images": [image.clone() for _ in range(280)]})
            torch.save(scenes, self.dir / f"{chunk:06}.torch")

        batches = tallow("scenes", "batches", self.dir, "--bucket", "9x16:2+1:1", "--poses", "world", "--strict")
        self.assertEqual(len(batches), len(saved))
        for batch in batches:
            cameras = saved[batch["scenes"][0][-4:]][batch["frames"][0]].numpy()
            np.testing.assert_allclose(batch["intrinsics"][0], cameras[:, :4] * [16, 9, 16, 9], rtol=1e-6)
            w2c = np.linalg.inv(batch["c2w"][0])[:, :3]
            np.testing.assert_allclose(w2c, cameras[:, 6:].reshape(-1, 3, 4), atol=1e-5)
