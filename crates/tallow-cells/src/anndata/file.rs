//! One `.h5ad` file, Zarr folder or prepared store.

use std::path::{Path, PathBuf};

use tallow_files::{Entry, has_extension};

use super::{Frame, Names};
use crate::Error;
use crate::container::{self, Container, Element, Zarr};
use crate::store::Store;

/// Where anndata has kept `raw.X` and `raw.var`.
const RAW: [[&str; 2]; 2] = [["raw/X", "raw/var"], ["raw.X", "raw.var"]];

pub(crate) struct File {
    pub(crate) container: Box<dyn Container>,
    /// By row.
    pub(super) names: Names,
    pub(crate) store: Option<Store>,
}

impl File {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let mut container = container::open(path)?;
        let is_store = Store::is_at(path);
        if is_store {
            container = Box::new(Zarr::open(path)?.with_every_chunk());
        }
        let store = is_store.then(|| Store::open(&*container)).transpose()?;
        let names = Frame::open(&*container, "obs")?.names()?;
        if store.as_ref().is_some_and(|store| store.rows.len() != names.len()) {
            return Err(container.invalid("obs", "it has other cells than were prepared"));
        }
        Ok(Self { container, names, store })
    }

    pub(crate) fn path(&self) -> &Path {
        self.container.path()
    }

    pub(crate) fn cells(&self) -> usize {
        self.names.len()
    }

    /// A store's cells keep their source's numbers, whatever rows they lie in.
    pub(crate) fn row_of(&self, cell: usize) -> usize {
        self.store.as_ref().map_or(cell, |store| store.rows[cell] as usize)
    }

    /// The matrices that can be asked for as a layer.
    pub(super) fn layers(&self) -> Result<Vec<String>, Error> {
        if let Some(store) = &self.store {
            return Ok(vec![store.layer.clone()]);
        }
        let mut layers = self.container.members_if_any("layers")?;
        layers.extend(self.raw().map(|_| "raw".into()));
        Ok(layers)
    }

    pub(crate) fn embeddings(&self) -> Result<Vec<String>, Error> {
        match self.container.is_array("obsm") {
            true => Ok(self.container.array("obsm")?.fields()),
            false => self.container.members_if_any("obsm"),
        }
    }

    /// What a layer's name stands for. With none, a store gives the one that it holds.
    pub(crate) fn layer_name<'a>(&'a self, layer: Option<&'a str>) -> &'a str {
        self.store.as_ref().map_or(usual_name(layer), |store| &store.layer)
    }

    /// The names of a layer's matrix, and of the frame of its genes.
    pub(crate) fn locate(&self, layer: Option<&str>) -> Result<(String, &'static str), Error> {
        let usual = usual_name(layer);
        let own = format!("layers/{}", layer.unwrap_or_default());
        let found = match &self.store {
            Some(store) => (layer.is_none() || usual == store.layer).then(|| ("X".into(), "var")),
            None if usual == "X" => self.container.has("X").then(|| ("X".into(), "var")),
            None if self.container.has(&own) => Some((own, "var")),
            None => {
                self.raw().filter(|_| usual == "raw").map(|[matrix, genes]| (matrix.into(), genes))
            }
        };
        match found {
            Some(found) => Ok(found),
            None => Err(Error::missing(self.path(), "layer", usual, &self.layers()?)),
        }
    }

    /// What scanpy's `log1p` noted: the base, if it was applied.
    pub(crate) fn logarithm_base(&self) -> Option<f64> {
        let stated = self.container.array("uns/log1p/base").ok();
        let stated = stated.filter(|base| matches!(base.element, Element::Number(_)));
        let stated =
            stated.and_then(|base| base.numbers(0..1).ok()?.pop()).filter(|&base| base > 1.0);
        self.container.is_group("uns/log1p").then(|| stated.unwrap_or(std::f64::consts::E))
    }

    fn raw(&self) -> Option<[&'static str; 2]> {
        RAW.into_iter().find(|[matrix, _]| self.container.has(matrix))
    }
}

fn usual_name(layer: Option<&str>) -> &str {
    match layer {
        None => "X",
        Some(name) if RAW.iter().any(|[matrix, _]| *matrix == name) => "raw",
        Some(name) => name,
    }
}

/// The path itself, or if it is a plain folder the screens in it, in order of name.
pub(super) fn find(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let is_zarr = |path: &Path| Zarr::is_at(path) || has_extension(path, &["zarr"]);
    if !Entry::is_folder(path) || is_zarr(path) || Store::is_at(path) {
        return Ok(vec![path.into()]);
    }
    let is_screen = |path: &PathBuf| has_extension(path, &["h5ad"]) || is_zarr(path);
    let (mut screens, others): (Vec<_>, Vec<_>) =
        tallow_files::entries(path)?.into_iter().partition(is_screen);
    if screens.is_empty() {
        return Err(Error::invalid(
            path,
            "this folder is no Zarr group, and has no .h5ad file or Zarr group in it",
        ));
    }
    tallow_files::warn_of_left_out(path, "as neither .h5ad nor Zarr", &others);
    if !screens.iter().all(|screen| Store::is_at(screen)) {
        let stores: Vec<_> = screens.extract_if(.., |screen| Store::is_at(screen)).collect();
        tallow_files::warn_of_left_out(path, "as prepared, perhaps from the others", &stores);
    }
    Ok(screens)
}
