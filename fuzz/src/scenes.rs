//! Camera files and images.

use std::io::Write;
use std::path::Path;

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use tallow_multiview::{SceneConfig, SceneDataset, SceneFolder};

use crate::{BETWEEN, fixture, parts, write};

const POSE: &str = "[[1,0,0,0],[0,1,0,0],[0,0,1,2],[0,0,0,1]]";
const SIDES: [usize; 2] = [24, 16];

fn pixels() -> Vec<u8> {
    (0..SIDES[0] * SIDES[1] * 3).map(|at| (at * at % 251) as u8).collect()
}

fn png() -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, SIDES[0] as u32, SIDES[1] as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header().unwrap().write_image_data(&pixels()).unwrap();
    bytes
}

fn read_fixture(name: &str) -> Vec<u8> {
    std::fs::read(fixture(name)).unwrap()
}

fn load(folder: &Path, image: &[u8]) -> Option<()> {
    write(folder, "images/a.png", image);
    load_with(folder, SceneConfig::default())
}

/// A batch never has a camera that is not finite.
fn load_with(folder: &Path, config: SceneConfig) -> Option<()> {
    let config = config
        .with_buckets(["8x8:1+1:1".parse().unwrap()])
        .with_overlap(true)
        .with_strict(true)
        .with_retries(0)
        .with_max_image_pixels(1 << 20)
        .with_threads(1)
        .with_prefetch(1);
    let batch = SceneDataset::open(folder, config).ok()?.train().ok()?.epoch(0).next()?.ok()?;
    for views in [batch.inputs, batch.targets] {
        assert!(
            views.intrinsics.iter().chain(&views.c2w).all(|number| number.is_finite()),
            "{views:?}"
        );
    }
    Some(())
}

pub(crate) fn camera_seeds() -> Vec<Vec<u8>> {
    let frame = format!(r#"{{"file_path":"images/a","transform_matrix":{POSE}}}"#);
    [
        format!(r#"{{"camera_angle_x":0.7,"frames":[{frame},{frame}]}}"#),
        format!(r#"{{"w":48.0,"h":32,"fl_x":30,"fl_y":31,"cx":24,"cy":16,"k1":0.1,"k2":0,"p1":0.01,"p2":0,"frames":[{frame}]}}"#),
        format!(r#"[{{"image_path":"images\\a.png","fxfycxcy":[20,20,12,8],"w2c":{POSE}}}]"#),
        format!(r#"{{"K":[[20,0,12],[0,20,8],[0,0,1]],"is_fisheye":true,"k1":0.1,"blur":NaN,"frames":[{frame}]}}"#),
        format!(r#"{{"fl_x":20,"frames":[{frame}],"test_frames":[{frame}],"train_filenames":["images/a"],"val_filenames":[]}}"#),
        r#"{"y_fov":40,"frames":[{"file_path":"/old/images/a.png","w2c":[[2,0,0,0],[0,2,0,0],[0,0,2,1]]}]}"#.into(),
    ]
    .map(Vec::from)
    .into()
}

pub(crate) fn cameras(input: &[u8], folder: &Path) -> Option<()> {
    write(folder, "transforms.json", input);
    load(folder, &png())
}

pub(crate) fn colmap_seeds() -> Vec<Vec<u8>> {
    let counts = [1u64, 24, 16].map(u64::to_le_bytes);
    let floats = [20f64, 12.0, 8.0].map(f64::to_le_bytes);
    let cameras =
        [&counts[0][..], &[1, 0, 0, 0, 0, 0, 0, 0], &counts[1..].concat(), &floats.concat()]
            .concat();
    let pose = [1f64, 0.0, 0.0, 0.0, 1.0, 2.0, 3.0].map(f64::to_le_bytes).concat();
    let images =
        [&counts[0][..], &[1, 0, 0, 0], &pose, &[1, 0, 0, 0], b"a.png\0", &counts[0], &[0; 24]]
            .concat();
    let text = [
        &b"txt"[..],
        b"# cameras\n1 OPENCV 24 16 20 20 12 8 0.1 0 0.01 0\n2 SIMPLE_RADIAL 48 32 40 24 16 -0.1\n",
        b"1 1 0 0 0 1 2 3 1 a.png\n1.5 2.5 -1 3 4 7\n2 0.5 0.5 0.5 0.5 0 0 0 2 a.png\n\n",
    ];
    vec![text.join(BETWEEN), [&b"bin"[..], &cameras, &images].join(BETWEEN)]
}

pub(crate) fn colmap(input: &[u8], folder: &Path) -> Option<()> {
    let [kind, cameras, images] = parts(input)[..] else { return None };
    let extension = if kind == b"txt" { "txt" } else { "bin" };
    write(folder, &format!("sparse/0/cameras.{extension}"), cameras);
    write(folder, &format!("sparse/0/images.{extension}"), images);
    load(folder, &png())?;
    let points =
        SceneFolder::open(folder, &SceneConfig::default()).ok()?.tie_points(0, &[0]).ok()?;
    assert!(points[0].iter().flat_map(|point| point.ray).all(f64::is_finite), "{points:?}");
    Some(())
}

fn jpeg(chroma: SamplingFactor, is_progressive: bool) -> Vec<u8> {
    let [width, height] = SIDES;
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, 80);
    encoder.set_sampling_factor(chroma);
    encoder.set_progressive(is_progressive);
    encoder.encode(&pixels(), width as u16, height as u16, ColorType::Rgb).unwrap();
    bytes
}

pub(crate) fn image_seeds() -> Vec<Vec<u8>> {
    vec![
        png(),
        jpeg(SamplingFactor::R_4_2_0, false),
        jpeg(SamplingFactor::R_4_4_4, false),
        jpeg(SamplingFactor::R_4_2_2, true),
        read_fixture("scenes/lossless.webp"),
        read_fixture("scenes/lossy.webp"),
        read_fixture("scenes/lzw.tif"),
    ]
}

pub(crate) fn image(input: &[u8], folder: &Path) -> Option<()> {
    write(folder, "transforms.json", &camera_seeds()[0]);
    load(folder, input)
}

pub(crate) fn map_seeds() -> Vec<Vec<u8>> {
    let names = ["depth-u16.png", "depth-f32.tif", "depth-f32.npy", "depth-columns.npy"];
    names.map(|name| read_fixture(&format!("scenes/{name}"))).into()
}

/// The input is both the mask and the depth map.
pub(crate) fn maps(input: &[u8], folder: &Path) -> Option<()> {
    write(folder, "transforms.json", &camera_seeds()[1]);
    write(folder, "images/a.png", png());
    let map = write(folder, "map", input);
    let masks = load_with(folder, SceneConfig::default().with_masks(true).with_mask_path(&map));
    let with_depth = SceneConfig::default().with_depth(true).with_depth_scale(1e-3);
    load_with(folder, with_depth.with_depth_path(map)).and(masks)
}

/// A chunk whole, or its members' names and bytes by turns.
pub(crate) fn chunk_seeds() -> Vec<Vec<u8>> {
    let members = |chunk: &[u8]| {
        let archive = rawzip::ZipArchive::from_slice(chunk).unwrap();
        let mut parts = Vec::new();
        for entry in archive.entries().map(Result::unwrap) {
            parts.push(entry.file_path().as_ref().to_vec());
            parts.push(archive.get_entry(entry.wayfinder()).unwrap().data().to_vec());
        }
        parts.join(BETWEEN)
    };
    let [plain, views] = ["scenes/plain.torch", "scenes/views.torch"].map(read_fixture);
    vec![members(&plain), members(&views), views]
}

pub(crate) fn chunk(input: &[u8], folder: &Path) -> Option<()> {
    let parts = parts(input);
    let mut zip = rawzip::ZipArchiveWriter::new(Vec::new());
    for [name, bytes] in parts.as_chunks().0 {
        let (mut entry, config) = zip.new_file(str::from_utf8(name).ok()?).start().ok()?;
        let mut writer = config.wrap(&mut entry);
        writer.write_all(bytes).ok()?;
        let (_, descriptor) = writer.finish().ok()?;
        entry.finish(descriptor).ok()?;
    }
    write(folder, "0.torch", if parts.len() == 1 { input.into() } else { zip.finish().ok()? });
    load_with(folder, SceneConfig::default())
}

/// `index` without its own checksum and with `TABLE_CRC` for its scene's, `cameras`, and the part.
pub(crate) fn store_seeds() -> Vec<Vec<u8>> {
    let seed = |pixels: &str| {
        let [index, cameras, part] = ["index", "cameras", "part-00000"]
            .map(|name| read_fixture(&format!("v1-scenes/{pixels}/{name}")));
        let index = replaced(&index[..index.len() - 4], table_crc(&cameras), TABLE_CRC);
        [index, cameras, part].join(BETWEEN)
    };
    ["raw", "jpeg"].map(seed).into()
}

const TABLE_CRC: [u8; 4] = *b"CRC!";

fn table_crc(cameras: &[u8]) -> [u8; 4] {
    crc32fast::hash(cameras.get(12..).unwrap_or_default()).to_le_bytes()
}

fn replaced(bytes: &[u8], old: [u8; 4], new: [u8; 4]) -> Vec<u8> {
    let at = bytes.windows(4).position(|window| window == old);
    at.map_or(bytes.into(), |at| [&bytes[..at], &new, &bytes[at + 4..]].concat())
}

pub(crate) fn store(input: &[u8], folder: &Path) -> Option<()> {
    let [index, cameras, part] = parts(input)[..] else { return None };
    let mut index = replaced(index, TABLE_CRC, table_crc(cameras));
    index.extend(crc32fast::hash(&index).to_le_bytes());
    write(folder, "index", index);
    write(folder, "cameras", cameras);
    write(folder, "part-00000", part);
    load_with(folder, SceneConfig::default().with_depth(true).with_masks(true))
}

pub(crate) fn yaml_seeds() -> Vec<Vec<u8>> {
    let yaml = "a: {b: [8, '${.0}'], c: &c 2}\ndata: {seed: '${a.b[1]}'}\ntraining:\n  res_dict: ['${a.b}']\n  \
                num_views: *c\n  target_views: {0: '${..num_views}'}\n  batch_size_per_gpu: [1]\n";
    vec![yaml.into()]
}

pub(crate) fn yaml(input: &[u8], folder: &Path) -> Option<()> {
    SceneConfig::from_trainer_yaml(write(folder, "train.yaml", input)).ok().map(drop)
}
