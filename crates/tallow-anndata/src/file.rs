//! One `.h5ad` file, Zarr folder or prepared store.

use std::path::Path;

use crate::Error;
use crate::container::{self, Attributes, Container, Element, Zarr};
use crate::error::listed;
use crate::frame::Frame;
use crate::names::Names;
use crate::store::{Store, is_store};

/// Where anndata has kept `raw.X` and `raw.var`.
const RAW: [[&str; 2]; 2] = [["raw/X", "raw/var"], ["raw.X", "raw.var"]];

pub(crate) struct File {
    pub(crate) container: Box<dyn Container>,
    /// The cells' names, by row.
    pub(crate) names: Names,
    pub(crate) store: Option<Store>,
}

impl File {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        if is_store(path) {
            return Self::open_store(path);
        }
        let container = container::open(path)?;
        refuse_mudata(&*container)?;
        let names = Frame::open(&*container, "obs")?.names()?;
        Ok(Self { container, names, store: None })
    }

    fn open_store(path: &Path) -> Result<Self, Error> {
        let container: Box<dyn Container> = Box::new(Zarr::open(path)?.with_every_chunk());
        let store = Store::open(&*container)?;
        let names = Frame::open(&*container, "obs")?.names()?;
        if store.rows.len() != names.len() {
            return Err(container.invalid("obs", "it has other cells than were prepared"));
        }
        Ok(Self { container, names, store: Some(store) })
    }

    pub(crate) fn path(&self) -> &Path {
        self.container.path()
    }

    pub(crate) fn cells(&self) -> usize {
        self.names.len()
    }

    /// The row that holds a cell. The two numbers differ only in a store, whose cells keep the
    /// numbers that they had in its source.
    pub(crate) fn row_of(&self, cell: usize) -> usize {
        self.store.as_ref().map_or(cell, |store| store.rows[cell] as usize)
    }

    /// The matrices that can be asked for as a layer.
    pub(crate) fn layers(&self) -> Result<Vec<String>, Error> {
        if let Some(store) = &self.store {
            return Ok(vec![store.layer.clone()]);
        }
        let mut layers = self.container.members_if_any("layers")?;
        layers.retain(|layer| self.has_matrix(&format!("layers/{layer}")));
        if self.raw().is_some() {
            layers.push("raw".into());
        }
        Ok(layers)
    }

    pub(crate) fn embeddings(&self) -> Result<Vec<String>, Error> {
        if self.container.is_array("obsm") {
            Ok(self.container.array("obsm")?.fields())
        } else {
            self.container.members_if_any("obsm")
        }
    }

    /// The name of the layer that this file gives when `layer` is asked for. A store has only one.
    pub(crate) fn layer_name<'a>(&'a self, layer: Option<&'a str>) -> &'a str {
        self.store.as_ref().map_or(usual_name(layer), |store| &store.layer)
    }

    /// The names of a layer's matrix, and of the frame of its genes.
    pub(crate) fn locate(&self, layer: Option<&str>) -> Result<(String, &'static str), Error> {
        let usual = usual_name(layer);
        let in_layers = format!("layers/{}", layer.unwrap_or_default());
        if let Some(store) = &self.store {
            if layer.is_none() || usual == store.layer {
                return Ok(("X".into(), "var"));
            }
        } else if usual == "X" {
            if self.has_matrix("X") {
                return Ok(("X".into(), "var"));
            }
        } else if self.has_matrix(&in_layers) {
            return Ok((in_layers, "var"));
        } else if usual == "raw"
            && let Some([matrix, genes]) = self.raw()
        {
            return Ok((matrix.into(), genes));
        }
        Err(Error::missing(self.path(), "layer", usual, &self.layers()?))
    }

    /// The base of the logarithm, if scanpy's `log1p` has left its note in `uns/log1p`.
    pub(crate) fn logarithm_base(&self) -> Option<f64> {
        if !self.container.is_group("uns/log1p") {
            return None;
        }
        Some(self.stated_base().unwrap_or(std::f64::consts::E))
    }

    /// `uns/log1p/base`, which for natural logarithms is absent or null.
    fn stated_base(&self) -> Option<f64> {
        let array = self.container.array("uns/log1p/base").ok()?;
        if !matches!(array.element, Element::Number(_)) {
            return None;
        }
        array.numbers(0..1).ok()?.pop().filter(|&base| base > 1.0)
    }

    /// The names of the matrix and the genes of `raw`, if the file has it.
    fn raw(&self) -> Option<[&'static str; 2]> {
        RAW.into_iter().find(|[matrix, _]| self.has_matrix(matrix))
    }

    /// anndata may write a matrix that is `None` as an element of the encoding `null`.
    fn has_matrix(&self, name: &str) -> bool {
        let is_null = |all: Attributes| all.get("encoding-type").is_some_and(|kind| kind == "null");
        self.container.has(name) && !self.container.attributes(name).is_ok_and(is_null)
    }
}

/// MuData has an `obs` and a `var` of its own, but its matrices are in one AnnData for each modality.
fn refuse_mudata(container: &dyn Container) -> Result<(), Error> {
    if !container.is_group("mod") || container.has("X") {
        return Ok(());
    }
    let cause = format!(
        "it is MuData, with the modalities {}; write the one to train on as AnnData, with the \
         columns of `obs` that it needs: `mdata[name].write_h5ad(…)`",
        listed(&container.members("mod")?)
    );
    Err(Error::invalid(container.path(), cause))
}

/// `X` for no layer, and `raw` for each of its spellings.
fn usual_name(layer: Option<&str>) -> &str {
    match layer {
        None => "X",
        Some(name) if RAW.iter().any(|[matrix, _]| *matrix == name) => "raw",
        Some(name) => name,
    }
}
