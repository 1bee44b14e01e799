//! The genes that may be drawn, and their numbers in the file, the vocabulary and the cache.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use tallow_delta::DeltaCache;
use tallow_loader::Rng;

use crate::error::listed;
use crate::layer::Layer;
use crate::preprocess::Transform;
use crate::{Error, GeneVocabulary, GrnConfig, Selection};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Gene {
    pub(crate) column: u32,
    pub(crate) id: u32,
    pub(crate) in_cache: u32,
}

#[derive(Debug)]
pub(crate) struct Genes {
    /// Both in the file's order.
    pub(crate) selected: Vec<Gene>,
    pub(crate) for_evaluation: Vec<Gene>,
}

impl Genes {
    pub(crate) fn new(
        layer: &Layer,
        transform: Transform,
        cache: Option<(&DeltaCache, &Path)>,
        config: &GrnConfig,
    ) -> Result<Self, Error> {
        let path = layer.data.path();
        let all = layer.data.gene_names();
        let seed = config.selection_seed;
        let selection = config.select_genes.as_ref().unwrap_or(&Selection::Share(1.0));
        let mut columns = selection.among(all, "gene", seed, path)?;
        if let Some(which) = config.highly_variable {
            columns = transform.variable_genes(layer, columns, which)?;
        }
        let names: Vec<_> = columns.iter().map(|&column| all[column].clone()).collect();
        let same: Vec<_> = columns.iter().map(|&column| column as u32).collect();
        let ids = config.vocabulary.as_ref().map_or(Ok(same.clone()), |vocabulary| {
            ids(vocabulary, &names, config.unknown_gene_id, path)
        })?;
        let in_cache = match cache {
            Some((cache, path)) => {
                places_in(cache, all, &names).map_err(|cause| Error::invalid(path, cause))?
            }
            None => None,
        };
        let in_cache = in_cache.as_ref().unwrap_or(&same);
        let selected: Vec<_> = (0..names.len())
            .map(|i| Gene { column: same[i], id: ids[i], in_cache: in_cache[i] })
            .collect();

        let as_in_training = Selection::Share((config.genes as f64 / names.len() as f64).min(1.0));
        let fixed = config.evaluation_genes.as_ref().unwrap_or(&as_in_training).among(
            &names,
            "selected gene",
            seed,
            path,
        )?;
        let (fewest, needed) = (fixed.len().min(config.genes), if cache.is_some() { 2 } else { 1 });
        if fewest < needed {
            return Err(Error::invalid(
                path,
                format!("a batch would have {fewest} gene(s), but needs at least {needed}"),
            ));
        }
        Ok(Self {
            for_evaluation: fixed.into_iter().map(|place| selected[place]).collect(),
            selected,
        })
    }

    pub(crate) fn draw(&self, count: usize, mut rng: Rng) -> Vec<Gene> {
        if count >= self.selected.len() {
            return self.selected.clone();
        }
        let mut places: Vec<_> = (0..self.selected.len() as u32).collect();
        rng.choose(&mut places, count).iter().map(|&place| self.selected[place as usize]).collect()
    }
}

fn ids(
    vocabulary: &GeneVocabulary,
    names: &[String],
    unknown: Option<u32>,
    screen: &Path,
) -> Result<Vec<u32>, Error> {
    let (table, path) = match vocabulary {
        GeneVocabulary::Ids(table) => (table, screen),
        GeneVocabulary::File(path) => (&read_vocabulary(path)?, path.as_path()),
    };
    found(names, |name| table.get(name).copied().or(unknown)).map_err(|lacking| {
        Error::invalid(path, format!("the vocabulary lacks the genes {lacking}; leave them out with select_genes, or set unknown_gene_id"))
    })
}

fn read_vocabulary(path: &Path) -> Result<BTreeMap<String, u32>, Error> {
    let table: BTreeMap<String, f64> = serde_json::from_str(&tallow_files::read_text(path)?)
        .map_err(|error| Error::invalid(path, error))?;
    let whole = |(name, id): (String, f64)| match f64::from(id as u32) == id {
        true => Ok((name, id as u32)),
        false => Err(Error::invalid(path, format!("{name:?} has {id}, which is no id"))),
    };
    table.into_iter().map(whole).collect()
}

/// Where the cache has the genes of these `names`, or `None` if its genes are the file's.
fn places_in(
    cache: &DeltaCache,
    all: &[String],
    names: &[String],
) -> Result<Option<Vec<u32>>, String> {
    let cached = match cache.gene_names() {
        Some(cached) if cached != all => cached,
        None if cache.genes() != all.len() => {
            return Err(format!(
                "it has {} genes and the screen {}; make it with gene names, to match by those",
                cache.genes(),
                all.len()
            ));
        }
        _ => return Ok(None),
    };
    let mut by_name = HashMap::<_, Vec<_>>::new();
    cached.iter().zip(0..).for_each(|(name, place)| by_name.entry(name).or_default().push(place));
    let places =
        found(names, |name| by_name.get(name).map(|places| places[0])).map_err(|lacking| {
            format!("it lacks the genes {lacking}; leave them out with select_genes")
        })?;
    let mut is_taken = vec![false; cached.len()];
    match names.iter().zip(&places).find(|&(name, &place)| {
        by_name[name].len() > 1 || std::mem::replace(&mut is_taken[place as usize], true)
    }) {
        Some((name, _)) => {
            Err(format!("genes cannot be matched by name, since two are called {name:?}"))
        }
        None => Ok(Some(places)),
    }
}

/// Each name's number, or a list of those that have none.
fn found(names: &[String], number: impl Fn(&String) -> Option<u32>) -> Result<Vec<u32>, String> {
    let lacking =
        || listed(&names.iter().filter(|name| number(name).is_none()).collect::<Vec<_>>());
    names.iter().map(&number).collect::<Option<_>>().ok_or_else(lacking)
}
