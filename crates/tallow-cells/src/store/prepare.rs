use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tallow_files::{Entry, LockFile, PathContext, Temporary};
use tallow_loader::fork_safe;

use super::values::Copier;
use super::writer::{Writer, encoded_as, is_safe};
use super::{FORMAT, MARK, Manifest, NOTES, Store, frames};
use crate::conditions::conditions_of;
use crate::groups::Groups;
use crate::matrix::Matrix;
use crate::preprocess::Tally;
use crate::{AnnData, Error, GrnConfig};

/// What [`prepare`] wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prepared {
    /// All of the source's.
    pub cells: usize,
    /// Those of the layer that all its files have.
    pub genes: usize,
    /// The size of the store.
    pub bytes: u64,
}

/// Writes a store that gives the same batches as `data` under any config, faster and with
/// checksums. It appears at `out` whole, in place of any earlier store, or not at all.
///
/// It holds the config's `layer` and `obsm`, and all of `obs`. Cells lie in order of the config's
/// condition and matched columns. `progress` gets the part that is done, and the whole.
pub fn prepare(
    data: &AnnData,
    out: impl AsRef<Path>,
    config: &GrnConfig,
    progress: impl FnMut(u64, u64) + Send,
) -> Result<Prepared, Error> {
    let data = &data.with_genes_of(config.layer.as_deref())?;
    let cells = grouped_cells(data, config)?;
    let sources = Sources::open(data, config)?;
    let out = destination(out.as_ref(), data)?;
    let beside = |end: &str| {
        out.with_file_name(format!(
            ".tallow-{}.{end}",
            out.file_name().unwrap_or_default().display()
        ))
    };
    let busy = || Error::invalid(&out, "another process is preparing it");
    let _lock = LockFile::acquire(&beside("lock"), Duration::ZERO)?.ok_or_else(busy)?;
    let draft = Temporary::folder_at(beside("tmp"))?;

    let mut writer = Writer::new(draft.path());
    for (group, kind) in [("", "anndata"), (NOTES, "dict")] {
        let mut attributes = encoded_as(kind);
        attributes[MARK] = true.into();
        writer.group(group, attributes)?;
    }
    writer.group("obsm", encoded_as("dict"))?;
    frames::write_obs(&mut writer, data, &cells)?;
    frames::write_var(&mut writer, data)?;
    let rows = inverse(cells);
    writer.numbers(&format!("{NOTES}/rows"), "uint32", &rows)?;
    let scratch = Temporary::folder_at(beside("scratch.tmp"))?;
    fork_safe(|| sources.copy(data, &mut writer, &rows, scratch.path(), progress))?;
    write_manifest(&mut writer, data, config)?;

    writer.sync_folders();
    draft.keep_in_place_of(&out).at(&out, "replace")?;
    let _ = fs::File::open(out.with_file_name(".")).and_then(|folder| folder.sync_all());
    Ok(Prepared { cells: rows.len(), genes: data.gene_names().len(), bytes: writer.bytes })
}

struct Sources {
    matrix: Matrix,
    embeddings: Vec<(String, Matrix)>,
}

impl Sources {
    fn open(data: &AnnData, config: &GrnConfig) -> Result<Self, Error> {
        let mut embeddings = Vec::<(String, Matrix)>::new();
        for name in &config.obsm {
            let place = format!("obsm/{name}");
            match Matrix::of_embedding(data, name) {
                Err(error @ Error::Missing { .. }) => return Err(error),
                Err(error) if data.is_prepared() => return Err(error),
                Err(error) => log::warn!("{place} is left out: {error}"),
                Ok(_) if !is_safe(name) => {
                    log::warn!("{place} is left out: no folder can have that name")
                }
                Ok(_) if embeddings.iter().any(|(known, _)| *known == place) => {}
                Ok(matrix) => embeddings.push((place, matrix)),
            }
        }
        Ok(Self { matrix: Matrix::of_layer(data, config.layer.as_deref())?, embeddings })
    }

    fn copy(
        mut self,
        data: &AnnData,
        writer: &mut Writer,
        rows: &[u32],
        scratch: &Path,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<(), Error> {
        let passes: usize =
            self.embeddings.iter().map(|(_, matrix)| 1 + usize::from(matrix.is_sparse())).sum();
        let total = ((2 + passes) * rows.len()) as u64;
        let mut done = 0;
        let advance = &mut |cells: usize| {
            done += cells as u64;
            progress(done, total);
        };
        let mut copier = Copier { writer, rows, advance };
        self.matrix.spill(scratch)?;
        copy_expression(&mut copier, self.matrix, data)?;
        for (name, mut matrix) in self.embeddings {
            if matrix.is_sparse() {
                matrix.spill(scratch)?;
                let survey = copier.survey(&matrix)?;
                copier.copy_sparse(&name, &matrix, &survey, |_| {})?;
            } else {
                copier.copy_dense(&name, &matrix)?;
            }
        }
        Ok(())
    }
}

/// With the statistics that preprocessing needs, so that no job takes a pass for them.
fn copy_expression(copier: &mut Copier<'_>, matrix: Matrix, data: &AnnData) -> Result<(), Error> {
    let survey = copier.survey(&matrix)?;
    if let Some(error) = &survey.not_finite {
        log::warn!("{error}; such values are kept, and a batch that has one fails");
    }
    let noted_base = data.first_file().logarithm_base().filter(|_| !survey.is_counts);
    let base = (!survey.is_counts).then(|| noted_base.unwrap_or(std::f64::consts::E));
    let mut tally = Tally::new(matrix.width, base);
    copier.copy_sparse("X", &matrix, &survey, |cell| tally.add(cell))?;
    copier.writer.numbers(
        &format!("{NOTES}/statistics"),
        "float64",
        &tally.finish().to_numbers(),
    )?;
    noted_base.map_or(Ok(()), |base| copier.writer.scalar("uns/log1p/base", base))
}

fn write_manifest(writer: &mut Writer, data: &AnnData, config: &GrnConfig) -> Result<(), Error> {
    let layer = data.first_file().layer_name(config.layer.as_deref()).into();
    let manifest = serde_json::to_vec(&Manifest { layer, metadata: writer.metadata.clone() });
    let bytes = [&FORMAT.header()[..], &manifest.expect("it is texts and numbers")].concat();
    writer.numbers(&format!("{NOTES}/manifest"), "uint8", &bytes)
}

/// By condition, then by group, then as they were. Those without either come first.
fn grouped_cells(data: &AnnData, config: &GrnConfig) -> Result<Vec<u32>, Error> {
    let labels = data.labels(&config.condition)?;
    let groups = Groups::new(data, config.matched())?;
    let names = labels.names.iter().map(String::as_str);
    let conditions = match conditions_of(&labels, data, config) {
        Err(_) if config.control.is_none() => None,
        found => Some(found?.0),
    };
    let usual = |label: &str| Some(conditions.as_ref()?.label(&conditions.as_ref()?.ids(label)?));
    let usual: Vec<_> = names.map(|label| usual(label).unwrap_or_else(|| label.into())).collect();
    let mut sorted = usual.clone();
    sorted.sort_unstable();
    let ranks: Vec<_> =
        usual.iter().map(|label| sorted.partition_point(|other| other < label)).collect();
    let mut cells: Vec<_> = (0..data.cells() as u32).collect();
    cells.sort_unstable_by_key(|&cell| {
        (
            labels.codes[cell as usize].map(|code| ranks[code as usize]),
            groups.of(cell as usize),
            cell,
        )
    });
    Ok(cells)
}

fn inverse(order: Vec<u32>) -> Vec<u32> {
    let mut places = vec![0; order.len()];
    order.into_iter().zip(0..).for_each(|(item, place)| places[item as usize] = place);
    places
}

/// Where the store goes, with links followed and its parent made. Nothing else is replaced.
fn destination(out: &Path, data: &AnnData) -> Result<PathBuf, Error> {
    tallow_files::check_local(out)?;
    let path = fs::canonicalize(out).or_else(|_| std::path::absolute(out)).at(out, "create")?;
    let is_input = |(input, _): (&Path, _)| {
        fs::canonicalize(input)
            .is_ok_and(|input| input.starts_with(&path) || path.starts_with(&input))
    };
    if data.files().any(is_input) {
        return Err(Error::invalid(
            out,
            "the store cannot be written over its source, or within it",
        ));
    }
    let is_empty = fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_none());
    if Entry::at(&path).is_ok() && !is_empty && !Store::is_at(&path) {
        return Err(Error::invalid(out, "expected nothing, or a prepared screen to replace"));
    }
    let parent = path.parent().unwrap_or(&path);
    fs::create_dir_all(parent).at(parent, "create the folder")?;
    Ok(path)
}
