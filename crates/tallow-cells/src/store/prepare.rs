use std::fs;
use std::path::Path;

use tallow_anndata::internal::{FORMAT, MARK, Manifest, Matrix, NOTES, is_safe_name, own_files};
use tallow_files::{FolderSite, Temporary};
use tallow_loader::fork_safe;

use super::frames;
use super::values::Copier;
use super::writer::{Writer, encoded_as};
use crate::conditions::conditions_of;
use crate::layer::with_genes_of_layer;
use crate::matching::groups_of_all_cells;
use crate::preprocess::{ScaleSample, Tally};
use crate::{AnnData, AnnDataError, Error, GrnConfig};

/// What [`prepare`] wrote.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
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
    let data = &with_genes_of_layer(&data.with_empty_chunks(config.empty_chunks), config)?;
    let cells = grouped_cells(data, config)?;
    let sources = Sources::open(data, config)?;
    let site = claim(out.as_ref(), data)?;
    let draft = Temporary::folder_at(site.hidden_beside("tmp"))?;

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
    let scratch = Temporary::folder_at(site.hidden_beside("scratch.tmp"))?;
    fork_safe(|| sources.copy(data, config, &mut writer, &rows, scratch.path(), progress))?;
    write_manifest(&mut writer, data, config)?;

    writer.sync_folders();
    site.commit(draft.path(), own_files(site.path()))?;
    Ok(Prepared { cells: rows.len(), genes: data.gene_names().len(), bytes: writer.bytes })
}

/// The matrices that a store gets. Each embedding comes with its path, such as `obsm/pca`.
struct Sources {
    matrix: Matrix,
    embeddings: Vec<(String, Matrix)>,
}

impl Sources {
    fn open(data: &AnnData, config: &GrnConfig) -> Result<Self, Error> {
        let mut embeddings = Vec::<(String, Matrix)>::new();
        for name in &config.obsm {
            let place = format!("obsm/{name}");
            match data.embedding(name) {
                Err(error @ AnnDataError::Missing { .. }) => return Err(error.into()),
                Err(error) if data.is_prepared() => return Err(error.into()),
                Err(error) => log::warn!("{place} is left out: {error}"),
                Ok(_) if !is_safe_name(name) => {
                    log::warn!("{place} is left out: no folder can have that name")
                }
                Ok(_) if embeddings.iter().any(|(known, _)| *known == place) => {}
                Ok(matrix) => embeddings.push((place, matrix)),
            }
        }
        Ok(Self { matrix: data.matrix(config.layer.as_deref())?, embeddings })
    }

    fn copy(
        mut self,
        data: &AnnData,
        config: &GrnConfig,
        writer: &mut Writer,
        rows: &[u32],
        scratch: &Path,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<(), Error> {
        // `X` and a sparse embedding take two passes each, and a dense embedding one.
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
        copy_expression(&mut copier, self.matrix, data, config)?;
        for (name, mut matrix) in self.embeddings {
            if matrix.is_sparse() {
                matrix.spill(scratch)?;
                let survey = copier.survey(&matrix, |_, _| {})?;
                copier.copy_sparse(&name, &matrix, &survey, |_| {})?;
            } else {
                copier.copy_dense(&name, &matrix)?;
            }
        }
        Ok(())
    }
}

/// Copies `X`, and stores the statistics that preprocessing needs, so that no job takes a pass for them.
fn copy_expression(
    copier: &mut Copier<'_>,
    matrix: Matrix,
    data: &AnnData,
    config: &GrnConfig,
) -> Result<(), Error> {
    let mut sample = ScaleSample::new(data);
    let survey = copier.survey(&matrix, |cell, line| sample.add(cell, line))?;
    sample.check_one_scale(data, config)?;
    if let Some(error) = &survey.not_finite {
        log::warn!("{error}; such values are kept, and a batch that has one fails");
    }
    let noted_base = data.logarithm_bases().next().flatten();
    // Counts are no logarithms, whatever `uns/log1p` says.
    let base =
        if survey.is_counts { None } else { Some(noted_base.unwrap_or(std::f64::consts::E)) };
    let mut tally = Tally::new(matrix.width, base);
    copier.copy_sparse("X", &matrix, &survey, |cell| tally.add(cell))?;
    let statistics = tally.finish().to_numbers();
    copier.writer.numbers(&format!("{NOTES}/statistics"), "float64", &statistics)?;
    if let Some(base) = noted_base
        && !survey.is_counts
    {
        copier.writer.scalar("uns/log1p/base", base)?;
    }
    Ok(())
}

fn write_manifest(writer: &mut Writer, data: &AnnData, config: &GrnConfig) -> Result<(), Error> {
    let layer = data.layer_name(config.layer.as_deref()).into();
    let manifest = serde_json::to_vec(&Manifest { layer, metadata: writer.metadata.clone() });
    let bytes = [&FORMAT.header()[..], &manifest.expect("it is texts and numbers")].concat();
    writer.numbers(&format!("{NOTES}/manifest"), "uint8", &bytes)
}

/// The cells in the order of the store's rows: by condition, then by group, then as they were.
/// Cells that have no condition or no group come first.
fn grouped_cells(data: &AnnData, config: &GrnConfig) -> Result<Vec<u32>, Error> {
    let labels = data.labels_in_every_file(&config.condition)?;
    let groups = groups_of_all_cells(data, config)?;
    let usual: Vec<_> = match conditions_of(&labels, data, config) {
        Ok(conditions) => labels.names.iter().map(|label| conditions.usual_label(label)).collect(),
        // The order changes no batch, so a store can be made before the control is named.
        Err(_) if config.control.is_none() => labels.names.clone(),
        Err(error) => return Err(error),
    };
    let mut sorted = usual.clone();
    sorted.sort_unstable();
    let ranks: Vec<_> =
        usual.iter().map(|label| sorted.partition_point(|other| other < label)).collect();
    let mut cells: Vec<_> = (0..data.cells() as u32).collect();
    cells.sort_unstable_by_key(|&cell| {
        let condition = labels.codes[cell as usize].map(|code| ranks[code as usize]);
        (condition, groups.of(cell as usize), cell)
    });
    Ok(cells)
}

/// Each cell's row, from each row's cell.
fn inverse(cells: Vec<u32>) -> Vec<u32> {
    let mut rows = vec![0; cells.len()];
    for (cell, row) in cells.into_iter().zip(0..) {
        rows[cell as usize] = row;
    }
    rows
}

/// Only an earlier store or an empty folder may be at `out`.
fn claim(out: &Path, data: &AnnData) -> Result<FolderSite, Error> {
    let sources = || data.files().map(|(path, _)| path);
    let site = FolderSite::claim(out, "prepared screen", sources())?;
    if sources().flat_map(fs::canonicalize).any(|source| site.path().starts_with(source)) {
        return Err(Error::invalid(out, "the store cannot be written within its source"));
    }
    site.check_only_ours(site.path(), own_files(site.path()))?;
    Ok(site)
}
