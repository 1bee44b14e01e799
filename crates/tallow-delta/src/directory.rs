//! The end of a cache file, which says what is in it and where.

use tallow_files::Format;

pub(crate) const FORMAT: Format = Format::new("delta cache", *b"TLWDELTA", 1);
pub(crate) const MAX_GENES: usize = 1 << 24;
/// The directory's length and checksum.
const FOOTER_BYTES: usize = 12;

/// How values are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// About three digits, up to 65,504.
    #[default]
    F16,
    /// About seven digits.
    F32,
}

#[derive(Debug, Default)]
pub(crate) struct Directory {
    pub(crate) genes: usize,
    pub(crate) precision: Precision,
    pub(crate) top_k: usize,
    pub(crate) gene_names: Option<Vec<String>>,
    pub(crate) cells: Vec<Cell>,
}

#[derive(Debug)]
pub(crate) struct Cell {
    pub(crate) name: String,
    pub(crate) start: u64,
    pub(crate) bytes: u64,
    pub(crate) checksum: u32,
}

impl Directory {
    pub(crate) fn column_bytes(&self) -> usize {
        if self.genes <= 1 << 16 { 2 } else { 4 }
    }

    pub(crate) fn value_bytes(&self) -> usize {
        if self.precision == Precision::F16 { 2 } else { 4 }
    }

    /// The directory's bytes, followed by the file's footer.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let names = self.gene_names.as_deref().unwrap_or_default();
        let counts = [self.genes, self.value_bytes(), self.top_k, names.len(), self.cells.len()];
        let mut bytes = counts.map(|count| (count as u64).to_le_bytes()).concat();
        let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
        bytes.extend(names.iter().flat_map(|name| text(name)));
        for cell in &self.cells {
            bytes.extend(text(&cell.name));
            bytes.extend(
                [cell.start, cell.bytes, cell.checksum.into()].map(u64::to_le_bytes).concat(),
            );
        }
        bytes.extend((bytes.len() as u64).to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// From a whole file. Every cell of the result lies within the file, and starts at a multiple of
    /// four bytes.
    pub(crate) fn decode(file: &[u8]) -> Option<Self> {
        let (checked, checksum) = file.split_last_chunk::<4>()?;
        let length = usize::try_from(u64::from_le_bytes(*checked.last_chunk()?)).ok()?;
        let start = file.len().checked_sub(length.checked_add(FOOTER_BYTES)?)?;
        if crc32fast::hash(&checked[start..]) != u32::from_le_bytes(*checksum) {
            return None;
        }
        let mut fields = Fields(&checked[start..][..length]);
        let genes = fields.count().filter(|genes| (1..=MAX_GENES).contains(genes))?;
        let precision = match fields.count()? {
            2 => Precision::F16,
            4 => Precision::F32,
            _ => return None,
        };
        let top_k = fields.count()?;
        let name_count = fields.count().filter(|&count| count == 0 || count == genes)?;
        let cell_count = fields.count()?;
        let names: Vec<_> = (0..name_count).map(|_| fields.text()).collect::<Option<_>>()?;
        let cells = (0..cell_count).map(|_| fields.cell(start as u64)).collect::<Option<_>>()?;
        let gene_names = (name_count > 0).then_some(names);
        Some(Self { genes, precision, top_k, gene_names, cells })
    }
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn number(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn count(&mut self) -> Option<usize> {
        self.number()?.try_into().ok()
    }

    /// `None` also if the cell's matrix is not aligned, or does not end by `directory_start`.
    fn cell(&mut self, directory_start: u64) -> Option<Cell> {
        let name = self.text()?;
        let start = self.number()?;
        let bytes = self.number()?;
        let checksum = self.number()?.try_into().ok()?;
        let fits = start.is_multiple_of(4) && start.checked_add(bytes)? <= directory_start;
        fits.then_some(Cell { name, start, bytes, checksum })
    }

    fn text(&mut self) -> Option<String> {
        let length = self.count()?;
        String::from_utf8(self.0.split_off(..length)?.into()).ok()
    }
}
