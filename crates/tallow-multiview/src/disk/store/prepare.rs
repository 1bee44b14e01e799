use std::path::Path;

use tallow_loader::Fingerprint;

use super::draft::Draft;
use super::records::Header;
use super::settings::fixed_settings;
use super::site::Site;
use super::steps::Steps;
use super::views::{self, MOST_NAMED_FAILURES};
use super::{Pixels, PrepareConfig};
use crate::disk::scene::Origin;
use crate::{Error, SceneConfig, SceneFolder, Size};

/// Views are decoded in groups of this many for each thread, while the group before is written.
const VIEWS_PER_THREAD: usize = 32;
/// Unless a group would then have more pixels than this, or be smaller than the threads.
const MOST_PIXELS_IN_A_GROUP: usize = 1 << 25;

/// What [`prepare`] has written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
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
/// error of any file that cannot be read. `progress` is called with `(done, total)`, in views.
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
    let source = source.as_ref();
    let store = store.as_ref();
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
    let site = Site::claim(store, source)?;
    let config =
        SceneConfig { depth: wanted.depth, masks: wanted.masks, frames: None, ..config.clone() };
    let folder = SceneFolder::read(source, &config)?;
    check_cameras(&folder)?;
    check_not_enlarged(source, &folder, wanted.size)?;
    let (mut draft, steps) = begin_or_resume(site, &folder, wanted)?;

    let infos = folder.scenes.iter().flat_map(|scene| &scene.info);
    let views = infos.map(|info| info.views as u64).sum();
    fill(&mut draft, steps, &folder, wanted, &mut |done| progress(done, views))?;
    if draft.progress.failed_views == views {
        draft.abandon();
        return Err(Error::invalid(source, "none of its images could be read"));
    }
    let failed = draft.progress.failed_files;
    Ok(Prepared { scenes: folder.scenes.len(), views, bytes: draft.finish()?, failed })
}

fn fill(
    draft: &mut Draft,
    mut steps: Steps<'_>,
    folder: &SceneFolder,
    wanted: &PrepareConfig,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let group = group_size(wanted);
    let mut made = Vec::new();
    loop {
        let (written, next) = rayon::join(
            || views::write(draft, made, folder.config.strict),
            || views::make(steps.take(group)?, folder, wanted),
        );
        written?;
        progress(draft.progress.views);
        made = next?;
        if made.is_empty() {
            return Ok(());
        }
    }
}

fn check_not_enlarged(source: &Path, folder: &SceneFolder, size: Size) -> Result<(), Error> {
    if let Some(prepared) = folder.prepared()
        && !size.fits_in(prepared)
    {
        let cause = format!("its views are {prepared}; prepare {size} from the original scenes");
        return Err(Error::invalid(source, cause));
    }
    Ok(())
}

fn check_cameras(folder: &SceneFolder) -> Result<(), Error> {
    let broken = folder.scenes.iter().filter(|scene| scene.info.is_err());
    for scene in broken.take(MOST_NAMED_FAILURES as usize) {
        let Err(error) = scene.frames(&folder.config) else { continue };
        if folder.config.strict {
            return Err(error);
        }
        log::warn!("{error}");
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
