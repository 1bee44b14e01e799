use std::io;
use std::ops::Range;

use crate::StoredFile;

/// How many of the first reads test whether their range is in memory. Such a read costs more than a
/// plain one.
const PROBES: usize = 4;

/// Many ranges of files that are wanted together, such as a batch's records.
///
/// Ranges that touch are read at once. If one of the first few is not in memory, all the others
/// are asked for, since a disk serves many requests far faster than one after another.
#[derive(Debug)]
pub struct Reads<'a> {
    spans: Vec<Span<'a>>,
    /// For each request, its span and its bytes.
    requests: Vec<(usize, Range<u64>)>,
    /// One buffer for all spans that serve a single request, so that it stays in the processor's
    /// cache.
    scratch: Vec<u8>,
    probes_left: usize,
}

#[derive(Debug)]
struct Span<'a> {
    file: &'a StoredFile,
    bytes: Range<u64>,
    is_shared: bool,
    /// A shared span's bytes, once they are read.
    kept: Vec<u8>,
}

impl<'a> Reads<'a> {
    /// Reads nothing yet.
    pub fn new(requests: &[(&'a StoredFile, Range<u64>)]) -> Self {
        let mut sorted: Vec<_> = (0..requests.len()).collect();
        sorted
            .sort_unstable_by_key(|&at| (std::ptr::from_ref(requests[at].0), requests[at].1.start));
        let mut spans = Vec::<Span<'a>>::with_capacity(requests.len());
        let mut placed = vec![(0, 0..0); requests.len()];
        for at in sorted {
            let (file, bytes) = requests[at].clone();
            match spans.last_mut() {
                Some(span) if std::ptr::eq(span.file, file) && bytes.start <= span.bytes.end => {
                    span.bytes.end = span.bytes.end.max(bytes.end);
                    span.is_shared = true;
                }
                _ => spans.push(Span {
                    file,
                    bytes: bytes.clone(),
                    is_shared: false,
                    kept: Vec::new(),
                }),
            }
            placed[at] = (spans.len() - 1, bytes);
        }
        Self { spans, requests: placed, scratch: Vec::new(), probes_left: PROBES }
    }

    /// The bytes of a request. The error is `UnexpectedEof` if its file ends before them.
    ///
    /// # Panics
    /// If there is no such request.
    pub fn get(&mut self, request: usize) -> io::Result<&[u8]> {
        let (span, wanted) = self.requests[request].clone();
        let length = (wanted.end - wanted.start) as usize;
        if self.spans[span].is_shared && self.spans[span].kept.is_empty() {
            let whole = self.spans[span].bytes.clone();
            let mut kept = vec![0; (whole.end - whole.start) as usize];
            match self.read(span, whole.start, &mut kept) {
                Ok(()) => self.spans[span].kept = kept,
                // The span's requests are then read one by one, so that only the faulty ones fail.
                Err(_) => self.spans[span].is_shared = false,
            }
        }
        if self.spans[span].is_shared {
            let Span { bytes, kept, .. } = &self.spans[span];
            return Ok(&kept[(wanted.start - bytes.start) as usize..][..length]);
        }
        let mut scratch = std::mem::take(&mut self.scratch);
        scratch.resize(length.max(scratch.len()), 0);
        self.read(span, wanted.start, &mut scratch[..length])?;
        self.scratch = scratch;
        Ok(&self.scratch[..length])
    }

    fn read(&mut self, span: usize, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let file = self.spans[span].file;
        if self.probes_left > 0 {
            self.probes_left -= 1;
            if file.read_if_cached(offset, buffer) {
                return Ok(());
            }
            self.ask_for_all();
        }
        file.read_at(offset, buffer)
    }

    /// In the order of the requests, so that the first can be used while the others arrive.
    fn ask_for_all(&mut self) {
        self.probes_left = 0;
        let mut is_asked = vec![false; self.spans.len()];
        for &(span, _) in &self.requests {
            if !is_asked[span] {
                is_asked[span] = true;
                self.spans[span].file.will_read(self.spans[span].bytes.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_are_one_read_and_a_cut_fails_only_its_own_request() {
        let dir = tempfile::tempdir().unwrap();
        let [a, b] = [("a", "0123456789"), ("b", "abcdefghij")].map(|(name, text)| {
            std::fs::write(dir.path().join(name), text).unwrap();
            StoredFile::among_many(&dir.path().join(name)).unwrap()
        });
        let requests =
            [(&a, 2..4), (&b, 4..6), (&a, 0..2), (&a, 5..6), (&a, 1..3), (&b, 6..9), (&b, 9..12)];
        let mut reads = Reads::new(&requests);
        assert_eq!(reads.spans.len(), 3);
        for (request, expected) in ["23", "ef", "01", "5", "12", "ghi"].into_iter().enumerate() {
            assert_eq!(reads.get(request).unwrap(), expected.as_bytes());
        }
        assert_eq!(reads.get(6).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);

        let long: Vec<_> = (0..3_000_000).map(|at| (at % 251) as u8).collect();
        std::fs::write(a.path(), &long).unwrap();
        let a = StoredFile::open(a.path()).unwrap();
        assert!(
            *a.read(7..2_999_999).unwrap() == long[7..2_999_999]
                && *a.read(1..3).unwrap() == [1, 2]
        );
    }
}
