//! A file's inflated bytes, with as much look-ahead as a record needs.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use flate2::{Decompress, FlushDecompress, Status};
use tallow_files::{FileStream, PathContext};

use crate::{Compression, frame};

const CHUNK_BYTES: usize = 1 << 17;

pub(crate) struct Source {
    input: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    /// The unread bytes are `buffer[start..end]`.
    start: usize,
    end: usize,
    /// The stream offset of `buffer[start]`.
    pub(crate) offset: u64,
    pub(crate) compression: Compression,
    /// Known for a plain file, where it exposes a false length before anything is read for it.
    pub(crate) total_bytes: Option<u64>,
}

impl Source {
    pub(crate) fn open(path: &Path) -> Result<Self, tallow_files::Error> {
        let mut file = FileStream::open(path)?;
        let size = file.size();
        let head = file.head(frame::HEADER_BYTES as u64).at(path, "read")?;
        let compression = Compression::of(&head);
        let whole = Cursor::new(head).chain(file);
        let buffered = |whole| BufReader::with_capacity(CHUNK_BYTES, whole);
        let input: Box<dyn Read + Send> = match compression {
            Compression::None => Box::new(whole),
            Compression::Gzip => Box::new(MultiGzDecoder::new(buffered(whole))),
            Compression::Zlib => Box::new(JoinedZlib::new(buffered(whole))),
        };
        let total_bytes = if compression == Compression::None { size } else { None };
        Ok(Self {
            input,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            offset: 0,
            compression,
            total_bytes,
        })
    }

    /// Reads until `wanted` bytes are [unread](Self::unread) or the stream ends. The buffer grows
    /// only as bytes really arrive, so a false length allocates nothing.
    pub(crate) fn fill(&mut self, wanted: usize) -> io::Result<()> {
        while self.end - self.start < wanted {
            if self.end == self.buffer.len() {
                self.buffer.copy_within(self.start..self.end, 0);
                self.end -= self.start;
                self.start = 0;
                let room = self.end + CHUNK_BYTES;
                self.buffer.resize(room.max(self.buffer.len()), 0);
            }
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(read) => self.end += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(crate) fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub(crate) fn take(&mut self, bytes: usize) -> &[u8] {
        self.start += bytes;
        self.offset += bytes as u64;
        &self.buffer[self.start - bytes..self.start]
    }
}

/// Goes on after a zlib stream's end, where `ZlibDecoder` would silently ignore the rest.
struct JoinedZlib<R> {
    input: R,
    inflater: Decompress,
    between_streams: bool,
}

impl<R: BufRead> JoinedZlib<R> {
    fn new(input: R) -> Self {
        Self { input, inflater: Decompress::new(true), between_streams: false }
    }
}

impl<R: BufRead> Read for JoinedZlib<R> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        loop {
            let input = self.input.fill_buf()?;
            if self.between_streams {
                if input.is_empty() {
                    return Ok(0);
                }
                self.inflater.reset(true);
            }
            let read_before = self.inflater.total_in();
            let written_before = self.inflater.total_out();
            let status = self.inflater.decompress(input, output, FlushDecompress::None)?;
            let read = (self.inflater.total_in() - read_before) as usize;
            let written = (self.inflater.total_out() - written_before) as usize;
            self.input.consume(read);
            self.between_streams = status == Status::StreamEnd;
            if written > 0 {
                return Ok(written);
            }
            if read == 0 && !self.between_streams {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
