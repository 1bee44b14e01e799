//! The genes that may be drawn, and their numbers in the file, the vocabulary and the cache.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use tallow_anndata::internal::listed;
use tallow_delta::DeltaCache;
use tallow_loader::Rng;

use crate::layer::Layer;
use crate::preprocess::Transform;
use crate::{BatchGenes, Error, GeneVocabulary, GrnConfig, Selection};

/// One gene's number in each of three tables.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gene {
    /// In the matrix.
    pub(crate) column: u32,
    /// In the vocabulary. Without one, it is the column.
    pub(crate) id: u32,
    /// In the cache of attention. Without one, it is the column.
    pub(crate) in_cache: u32,
}

#[derive(Debug)]
pub(crate) struct Genes {
    /// The genes that training batches may have, in the file's order.
    pub(crate) selected: Vec<Gene>,
    /// The genes of every held-out batch, in the file's order.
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
        let mut selected = Vec::new();
        for column in columns {
            let column = column as u32;
            selected.push(Gene { column, id: column, in_cache: column });
        }
        if let Some(vocabulary) = &config.vocabulary {
            let ids = vocabulary_ids(vocabulary, &names, config.unknown_gene_id, path)?;
            for (gene, id) in selected.iter_mut().zip(ids) {
                gene.id = id;
            }
        }
        if let Some((cache, cache_path)) = cache {
            let numbers = numbers_in_cache(cache, all, &names)
                .map_err(|cause| Error::invalid(cache_path, cause))?;
            for (gene, number) in selected.iter_mut().zip(numbers.into_iter().flatten()) {
                gene.in_cache = number;
            }
        }

        let in_batch = config.genes.of(names.len());
        let as_in_training = Selection::Share(in_batch as f64 / names.len().max(1) as f64);
        let fixed = config.evaluation_genes.as_ref().unwrap_or(&as_in_training);
        let fixed = fixed.among(&names, "selected gene", seed, path)?;
        let fewest = fixed.len().min(in_batch);
        // A standard deviation over a row of attention takes two genes.
        let needed = if cache.is_some() { 2 } else { 1 };
        if fewest < needed {
            let cause = format!("a batch would have {fewest} gene(s), but needs at least {needed}");
            return Err(Error::invalid(path, cause));
        }
        let for_evaluation = fixed.into_iter().map(|index| selected[index]).collect();
        Ok(Self { selected, for_evaluation })
    }

    /// A random subset of the selected genes, or all of them in order if no fewer are `wanted`.
    pub(crate) fn draw(&self, wanted: BatchGenes, mut rng: Rng) -> Vec<Gene> {
        let count = wanted.of(self.selected.len());
        if count == self.selected.len() {
            return self.selected.clone();
        }
        let mut places: Vec<_> = (0..self.selected.len() as u32).collect();
        rng.choose(&mut places, count).iter().map(|&place| self.selected[place as usize]).collect()
    }
}

/// The vocabulary's id for each name. `unknown` stands for the names that it lacks.
fn vocabulary_ids(
    vocabulary: &GeneVocabulary,
    names: &[String],
    unknown: Option<u32>,
    screen: &Path,
) -> Result<Vec<u32>, Error> {
    let (table, path) = match vocabulary {
        GeneVocabulary::Ids(table) => (table, screen),
        GeneVocabulary::File(path) => (&read_vocabulary(path)?, path.as_path()),
    };
    look_up_all(names, |name| table.get(name).copied().or(unknown)).map_err(|lacking| {
        Error::invalid(path, format!("the vocabulary lacks the genes {lacking}; leave them out with select_genes, or set unknown_gene_id"))
    })
}

/// Reads a JSON object of names and ids. An id may be written as a float, such as `70.0`.
fn read_vocabulary(path: &Path) -> Result<BTreeMap<String, u32>, Error> {
    let table: BTreeMap<String, f64> = serde_json::from_str(&tallow_files::read_text(path)?)
        .map_err(|error| Error::invalid(path, error))?;
    let mut ids = BTreeMap::new();
    for (name, id) in table {
        if f64::from(id as u32) != id {
            return Err(Error::invalid(path, format!("{name:?} has {id}, which is no id")));
        }
        ids.insert(name, id as u32);
    }
    Ok(ids)
}

/// Where the cache has the genes of these `names`, or `None` if its genes are the file's.
fn numbers_in_cache(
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
    for (name, number) in cached.iter().zip(0..) {
        by_name.entry(name).or_default().push(number);
    }
    let numbers = look_up_all(names, |name| by_name.get(name).map(|numbers| numbers[0])).map_err(
        |lacking| format!("it lacks the genes {lacking}; leave them out with select_genes"),
    )?;
    let mut seen = HashSet::new();
    for name in names {
        let is_twice_in_screen = !seen.insert(name);
        if is_twice_in_screen || by_name[name].len() > 1 {
            return Err(format!("genes cannot be matched by name, since two are called {name:?}"));
        }
    }
    Ok(Some(numbers))
}

/// Each name's number. An `Err` lists the names that have none, for a message.
fn look_up_all(
    names: &[String],
    number_of: impl Fn(&String) -> Option<u32>,
) -> Result<Vec<u32>, String> {
    let mut numbers = Vec::new();
    let mut lacking = Vec::new();
    for name in names {
        match number_of(name) {
            Some(number) => numbers.push(number),
            None => lacking.push(name),
        }
    }
    if lacking.is_empty() { Ok(numbers) } else { Err(listed(&lacking)) }
}
