use super::limits::U16_COLUMNS;
#[cfg(target_arch = "x86_64")]
use super::limits::WINDOW_WORDS;

/// Distinct genes, as the kernel needs them.
pub(crate) struct Subset {
    /// By column: 1 if it is in the subset, else 0.
    pub(super) keeps: Vec<u8>,
    /// `keeps` as a bitmap, for the columns that a `u16` can number.
    #[cfg(target_arch = "x86_64")]
    pub(super) bits: Vec<u16>,
    /// Each gene and its place in the order given, sorted by gene so that memory is read forward.
    pub(crate) sorted: Vec<(usize, usize)>,
}

impl Subset {
    pub(crate) fn new(genes: &[u32], among: usize) -> Result<Self, String> {
        let mut keeps = vec![0; among.max(U16_COLUMNS)];
        let mut sorted: Vec<_> = genes.iter().map(|&gene| gene as usize).zip(0..).collect();
        sorted.sort_unstable();
        for &(gene, _) in &sorted {
            if gene >= among {
                return Err(format!("there is no gene {gene}: the {among} genes count from 0"));
            }
            if std::mem::replace(&mut keeps[gene], 1) == 1 {
                return Err(format!("gene {gene} is in the subset twice"));
            }
        }
        if genes.len() < 2 {
            return Err(format!("a subset needs at least two genes, not {}", genes.len()));
        }
        Ok(Self {
            #[cfg(target_arch = "x86_64")]
            bits: bitmap(genes),
            keeps,
            sorted,
        })
    }
}

#[cfg(target_arch = "x86_64")]
fn bitmap(genes: &[u32]) -> Vec<u16> {
    let mut bits = vec![0; U16_COLUMNS / 16 + WINDOW_WORDS];
    for gene in genes.iter().filter_map(|&gene| u16::try_from(gene).ok()) {
        bits[usize::from(gene >> 4)] |= 1 << (gene & 15);
    }
    bits
}
