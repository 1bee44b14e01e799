//! Parameters from a published model, or from a checkpoint.

use std::collections::BTreeSet;
use std::path::Path;

use crate::checkpoint::Saved;
use crate::error::first_few;
use crate::model_files::ModelFiles;
use crate::{Error, Parameters, Role};

impl Parameters {
    /// A set that takes its values from a model's folder, sharded or not, or from one safetensors
    /// file. Building the model reads each weight once, and converts it to the builder's type.
    ///
    /// `role` is given each parameter's name. One that the folder lacks is an error, unless it is
    /// [new](Role::New), and then its first values follow from `seed`.
    ///
    /// ```no_run
    /// # use tallow_ops::Lora;
    /// # use tallow_train::{Parameters, Role};
    /// let role = |name: &str| if Lora::owns(name) { Role::New } else { Role::Frozen };
    /// let parameters = Parameters::pretrained("SmolLM2-135M", 0, role)?;
    /// # Ok::<(), tallow_train::Error>(())
    /// ```
    pub fn pretrained(
        path: impl AsRef<Path>,
        seed: u64,
        role: impl Fn(&str) -> Role + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Ok(Self::from_files(files_at(path.as_ref())?, seed, Box::new(role)))
    }

    /// Sets a built model's weights from a safetensors file, from a folder of them as Hugging Face
    /// cuts a large model, or from one checkpoint's folder. Unlike [`pretrained`](Self::pretrained),
    /// it can rename them.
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
        let wanted =
            self.named().into_iter().filter_map(|(name, var)| Some((stored_name(&name)?, var)));
        let wanted: Vec<_> = wanted.collect();
        if wanted.is_empty() {
            return Err(Error::argument(
                "no parameter",
                "is chosen to be loaded; is the model built yet?",
            ));
        }
        let differences =
            wanted.iter().filter_map(|(name, var)| files.difference(name, var.dims(), var.dtype()));
        Error::unless_fitting(path, differences.collect())?;

        for (name, var) in &wanted {
            let (values, _) = files.load(name, var.dtype(), var.device())?;
            var.set(&values)?;
        }
        let used = BTreeSet::from_iter(wanted.iter().map(|(name, _)| name));
        let unused: Vec<_> = files.names().filter(|name| !used.contains(name)).cloned().collect();
        if !unused.is_empty() {
            log::info!("{}: not used: {}", path.display(), first_few(&unused));
        }
        Ok(unused)
    }
}

fn files_at(path: &Path) -> Result<ModelFiles, Error> {
    if Saved::is_at(path) {
        return ModelFiles::of(path, vec![Saved::open(path)?.weights_file()?]);
    }
    ModelFiles::open(path)
}
