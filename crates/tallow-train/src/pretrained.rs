use std::collections::BTreeMap;
use std::path::Path;

use candle_core::safetensors::Load;
use candle_core::{DType, Device};
use safetensors::tensor::TensorView;
use tallow_files::Entry;

use crate::checkpoint::Saved;
use crate::error::first_few;
use crate::tensor_file::Contents;
use crate::{Error, Parameters};

impl Parameters {
    /// Sets a built model's weights from a safetensors file, from a folder of them as Hugging Face
    /// cuts a large model, or from one checkpoint's folder.
    ///
    /// `stored_name` gives each parameter's name there, or `None` to leave it as it is. Float types
    /// are converted. A name that is missing or has another shape is an error, with nothing loaded.
    /// Gives the stored names that were not used.
    pub fn load_pretrained(
        &self,
        path: impl AsRef<Path>,
        mut stored_name: impl FnMut(&str) -> Option<String>,
    ) -> Result<Vec<String>, Error> {
        let path = path.as_ref();
        let files = files_at(path)?;
        let mut stored = all_views(&files)?;
        let wanted =
            self.named().into_iter().filter_map(|(name, var)| Some((stored_name(&name)?, var)));
        let wanted: Vec<_> = wanted.collect();
        if wanted.is_empty() {
            return Err(Error::argument(
                "no parameter",
                "is chosen to be loaded; is the model built yet?",
            ));
        }
        let differences = wanted.iter().filter_map(|(name, var)| {
            let Some(view) = stored.get(name) else { return Some(format!("{name} is missing")) };
            let is_convertible = DType::try_from(view.dtype())
                .is_ok_and(|dtype| dtype.is_float() == var.dtype().is_float());
            let fits = is_convertible && view.shape() == var.dims();
            (!fits).then(|| {
                format!(
                    "{name} is {:?} {:?}, not {:?} {:?}",
                    view.dtype(),
                    view.shape(),
                    var.dtype(),
                    var.dims()
                )
            })
        });
        Error::unless_fitting(path, differences.collect())?;

        for (name, var) in &wanted {
            var.set(
                &stored[name].load(&Device::Cpu)?.to_dtype(var.dtype())?.to_device(var.device())?,
            )?;
        }
        files.iter().try_for_each(Contents::check_unchanged)?;
        for (name, _) in &wanted {
            stored.remove(name);
        }
        let unused: Vec<_> = stored.into_keys().collect();
        if !unused.is_empty() {
            log::info!("{}: not used: {}", path.display(), first_few(&unused));
        }
        Ok(unused)
    }
}

fn files_at(path: &Path) -> Result<Vec<Contents>, Error> {
    if !Entry::is_folder(path) {
        return Ok(vec![Contents::map(path)?]);
    }
    if Saved::is_at(path) {
        return Ok(vec![Saved::open(path)?.weights_file()?]);
    }
    let mut paths = tallow_files::list(path)?;
    paths.retain(|path| path.extension().is_some_and(|end| end == "safetensors"));
    if paths.is_empty() {
        return Err(Error::NoCheckpoint { path: path.into(), wanted: "safetensors file" });
    }
    paths.iter().map(|path| Contents::map(path)).collect()
}

fn all_views(files: &[Contents]) -> Result<BTreeMap<String, TensorView<'_>>, Error> {
    let mut all = BTreeMap::new();
    for file in files {
        for (name, view) in file.views()? {
            if all.insert(name.clone(), view).is_some() {
                let difference =
                    format!("{name} is in another file of the folder too; name one file");
                return Err(Error::Mismatch {
                    path: file.path().into(),
                    differences: vec![difference],
                });
            }
        }
    }
    Ok(all)
}
