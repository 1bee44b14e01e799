use ndarray::{Array1, Array2, Array3};

use crate::Annotations;

/// One rank's B pairs for one step, on G genes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GrnBatch {
    /// The control cells' expression: (B, G).
    pub src_cell_data: Array2<f32>,
    /// The perturbed cells': (B, G).
    pub tgt_cell_data: Array2<f32>,
    /// Each target's [condition](crate::Conditions::ids): (B, P).
    pub condition_id: Array2<u32>,
    /// Mean, standard deviation, max and min of how each gene's attention to the batch's genes changed
    /// from source to target: (B, G, 4). `None` without a cache.
    pub z_stats: Option<Array3<f32>>,
    /// The genes' columns in the file: (G).
    pub input_gene_ids: Array1<u32>,
    /// The genes' ids in the vocabulary, or their columns if there is none: (G).
    pub gene_ids_sub: Array1<u32>,
    /// The control cells' names.
    pub src_cell_id: Vec<String>,
    /// The perturbed cells' names.
    pub tgt_cell_id: Vec<String>,
    /// What the config carries of the control cells.
    pub src_annotations: Annotations,
    /// And of the perturbed cells.
    pub tgt_annotations: Annotations,
    /// For each pair, the source's and the target's row in the file.
    pub cells: Vec<[usize; 2]>,
    /// Which sample of the epoch this is, or in validation and the test the first of them.
    pub sample: u64,
    /// How many of the first rows are real. Any others are filler.
    pub real_rows: usize,
}

/// One rank's B unpaired cells for one step, on G genes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CellBatch {
    /// Their expression: (B, G).
    pub cell_data: Array2<f32>,
    /// Each one's [condition](crate::Conditions::ids), all padding for a control: (B, P).
    pub condition_id: Array2<u32>,
    /// The genes' columns in the file: (G).
    pub input_gene_ids: Array1<u32>,
    /// The genes' ids in the vocabulary, or their columns if there is none: (G).
    pub gene_ids_sub: Array1<u32>,
    /// Their names.
    pub cell_id: Vec<String>,
    /// What the config carries of them.
    pub annotations: Annotations,
    /// Their rows in the file.
    pub cells: Vec<usize>,
    /// How many of the first rows are real. Any others are filler.
    pub real_rows: usize,
}
