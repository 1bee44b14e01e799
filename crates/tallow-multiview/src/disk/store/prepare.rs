use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rayon::prelude::*;
use tallow_loader::Fingerprint;

use super::draft::{Draft, Site};
use super::packed::{pack_depth, pack_image, pack_mask};
use super::records::{Extent, Header, ViewRecord};
use super::settings::fixed_settings;
use super::steps::{Step, Steps};
use super::{Pixels, PrepareConfig};
use crate::disk::frame::Frame;
use crate::disk::scene::Origin;
use crate::disk::view;
use crate::image::{Fit, Framing};
use crate::retry::{unless_passing, with_retries};
use crate::{Error, SceneConfig, SceneFolder, Size};

/// Views are decoded in groups of this many for each thread, while the group before is written.
const VIEWS_PER_THREAD: usize = 32;
/// Unless a group would then have more pixels than this, or be smaller than the threads.
const MOST_PIXELS_IN_A_GROUP: usize = 1 << 25;
/// Failures past this many are only counted.
const MOST_NAMED_FAILURES: u64 = 20;

/// What [`prepare`] has written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prepared {
    /// The scenes.
    pub scenes: usize,
    /// Their views.
    pub views: u64,
    /// The store's size.
    pub bytes: u64,
    /// Camera files, images, depth maps and masks that could not be read. They fail in the store
    /// as they do in the source.
    pub failed: u64,
}

/// Undistorts and scales every view at `source` once, into a store that opens in its place.
///
/// Of `config`, the settings for reading files count, with `threads`, `retries` and `strict`, which makes an
/// error of any file that cannot be read. `progress` is told the views that are done, and all.
///
/// The store appears whole, in place of any earlier one. Until then it is `STORE.partial`, from which
/// a later call goes on.
pub fn prepare(
    source: impl AsRef<Path>,
    store: impl AsRef<Path>,
    config: &SceneConfig,
    wanted: &PrepareConfig,
    mut progress: impl FnMut(u64, u64) + Send,
) -> Result<Prepared, Error> {
    let [source, store] = [source.as_ref(), store.as_ref()];
    let pool = rayon::ThreadPoolBuilder::new().num_threads(config.threads).build();
    let pool =
        pool.map_err(|cause| Error::setting("threads", format!("could not be started: {cause}")))?;
    pool.install(|| write_store(source, store, config, wanted, &mut progress))
}

fn write_store(
    source: &Path,
    store: &Path,
    config: &SceneConfig,
    wanted: &PrepareConfig,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<Prepared, Error> {
    wanted.check()?;
    if source
        .canonicalize()
        .is_ok_and(|source| store.canonicalize().is_ok_and(|store| store == source))
    {
        return Err(Error::invalid(
            store,
            "it is the source too; name another place for the new store",
        ));
    }
    let site = Site::claim(store)?;
    let config =
        SceneConfig { depth: wanted.depth, masks: wanted.masks, frames: None, ..config.clone() };
    let folder = SceneFolder::read(source, &config)?;
    check_cameras(&folder)?;
    check_not_enlarged(source, &folder, wanted.size)?;
    let (mut draft, mut steps) = begin_or_resume(site, &folder, wanted)?;

    let views = folder.scenes.iter().flat_map(|scene| scene.views()).sum::<usize>() as u64;
    let group = group_size(wanted);
    let mut made = Vec::new();
    loop {
        let (written, next) = rayon::join(
            || write(&mut draft, made, config.strict),
            || make(steps.take(group)?, &config, wanted),
        );
        written?;
        progress(draft.progress.views, views);
        made = next?;
        if made.is_empty() {
            break;
        }
    }
    if draft.progress.failed_views == views {
        draft.abandon();
        return Err(Error::invalid(source, "none of its images could be read"));
    }
    let failed = draft.progress.failed_files;
    Ok(Prepared { scenes: folder.scenes.len(), views, bytes: draft.finish()?, failed })
}

fn check_not_enlarged(source: &Path, folder: &SceneFolder, size: Size) -> Result<(), Error> {
    match folder.prepared().filter(|prepared| !size.fits_in(*prepared)) {
        Some(prepared) => {
            let cause =
                format!("its views are {prepared}; prepare {size} from the original scenes");
            Err(Error::invalid(source, cause))
        }
        None => Ok(()),
    }
}

fn check_cameras(folder: &SceneFolder) -> Result<(), Error> {
    let broken = folder.scenes.iter().filter(|scene| scene.info.is_err());
    for scene in broken.take(MOST_NAMED_FAILURES as usize) {
        match scene.frames(&folder.config) {
            Err(error) if !folder.config.strict => log::warn!("{error}"),
            outcome => drop(outcome?),
        }
    }
    Ok(())
}

fn begin_or_resume<'a>(
    site: Site,
    folder: &'a SceneFolder,
    wanted: &PrepareConfig,
) -> Result<(Draft, Steps<'a>), Error> {
    let header = header(folder, wanted);
    let SceneConfig { strict, max_image_pixels, .. } = folder.config;
    let settings =
        format!("{} {header:?} {wanted:?} {max_image_pixels}", env!("CARGO_PKG_VERSION"));
    let settings_hash = Fingerprint::new().text(&settings).finish();
    if let Some(earlier) = site.earlier_progress() {
        match Steps::after(folder, settings_hash, &earlier)? {
            Some(steps) if !strict || earlier.failed_files == 0 => {
                log::info!("going on after {} views", earlier.views);
                return Ok((Draft::resume(site, earlier, wanted.part_bytes)?, steps));
            }
            _ => log::info!("starting over: the unfinished store is of other scenes or settings"),
        }
    }
    let draft = Draft::begin(site, header, settings_hash, wanted.part_bytes)?;
    Ok((draft, Steps::from_start(folder, settings_hash)))
}

fn header(folder: &SceneFolder, wanted: &PrepareConfig) -> Header {
    Header {
        height: wanted.size.height as u32,
        width: wanted.size.width as u32,
        jpeg_quality: if wanted.pixels == Pixels::Jpeg { wanted.quality.into() } else { 0 },
        settings: match &folder.scenes[0].origin {
            Origin::Store(source, _) => source.settings.clone(),
            _ => fixed_settings(&folder.config).to_string(),
        },
    }
}

fn group_size(wanted: &PrepareConfig) -> usize {
    let threads = rayon::current_num_threads();
    let affordable = MOST_PIXELS_IN_A_GROUP / (wanted.size.height * wanted.size.width);
    affordable.clamp(threads, VIEWS_PER_THREAD * threads)
}

/// A file's bytes for the store, or why it could not be read.
type Bytes = Result<Vec<u8>, Error>;

/// A view that is ready to be written.
struct Made {
    record: ViewRecord,
    image: Bytes,
    depth: Option<Bytes>,
    mask: Option<Bytes>,
}

fn make(
    steps: Vec<Step<Frame>>,
    config: &SceneConfig,
    wanted: &PrepareConfig,
) -> Result<Vec<Step<Made>>, Error> {
    let one = |step| match step {
        Step::Begin(record, hash) => Ok(Step::Begin(record, hash)),
        Step::View(frame) => {
            with_retries(config.retries, || make_view(&frame, config, wanted)).map(Step::View)
        }
        Step::End => Ok(Step::End),
    };
    steps.into_par_iter().with_max_len(1).map(one).collect()
}

/// Fails only where storage does.
fn make_view(frame: &Frame, config: &SceneConfig, wanted: &PrepareConfig) -> Result<Made, Error> {
    let record = |intrinsics: [f64; 4]| {
        Ok::<_, Error>(ViewRecord {
            frame: frame.number as u32,
            path: frame.image.path.as_os_str().as_bytes().into(),
            camera: [&intrinsics, frame.c2w.rows()[..3].as_flattened()].concat(),
            excerpt_hash: frame.image.excerpt_hash()?,
            ..ViewRecord::default()
        })
    };
    let (image, framing) =
        match unless_passing(view::image(frame, Fit::Cover(wanted.size), config))? {
            Ok(delivered) => delivered,
            Err(error) => {
                return Ok(Made {
                    record: record([0.0; 4])?,
                    image: Err(error),
                    depth: None,
                    mask: None,
                });
            }
        };
    let [depth, mask] = make_maps(frame, &framing, config, wanted);
    Ok(Made {
        record: record(framing.delivered.intrinsics())?,
        image: pack_image(image, wanted).map_err(|cause| Error::invalid(&frame.image.path, cause)),
        depth: depth.map(unless_passing).transpose()?,
        mask: mask.map(unless_passing).transpose()?,
    })
}

fn make_maps(
    frame: &Frame,
    framing: &Framing,
    config: &SceneConfig,
    wanted: &PrepareConfig,
) -> [Option<Bytes>; 2] {
    let depth = frame.depth.as_ref().filter(|_| wanted.depth).map(|stored| {
        view::depth(stored, frame.depth_scale, framing, config)
            .map(|depth| pack_depth(&depth, wanted))
    });
    let mask = frame.mask.as_ref().filter(|_| wanted.masks);
    [
        depth,
        mask.map(|stored| view::mask(stored, framing, config).map(|mask| pack_mask(&mask, wanted))),
    ]
}

fn write(draft: &mut Draft, steps: Vec<Step<Made>>, is_strict: bool) -> Result<(), Error> {
    for step in steps {
        match step {
            Step::Begin(record, hash) => draft.begin_scene(record, hash),
            Step::View(made) => write_view(draft, made, is_strict)?,
            Step::End => draft.end_scene()?,
        }
    }
    draft.commit()
}

fn write_view(draft: &mut Draft, made: Made, is_strict: bool) -> Result<(), Error> {
    draft.make_room()?;
    let mut add = |bytes: Bytes| match bytes {
        Ok(bytes) => draft.add_bytes(&bytes),
        Err(error) if is_strict => Err(error),
        Err(error) => {
            if draft.progress.failed_files < MOST_NAMED_FAILURES {
                log::warn!("{error}");
            }
            Ok(Extent::failed(&error))
        }
    };
    let record = ViewRecord {
        image: add(made.image)?,
        depth: made.depth.map(&mut add).transpose()?,
        mask: made.mask.map(&mut add).transpose()?,
        ..made.record
    };
    draft.add_view(record)
}
