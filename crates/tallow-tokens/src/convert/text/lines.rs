//! Plain text and JSON Lines, compressed or not.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use tallow_files::has_extension;

use super::config::TextUnit;
use super::record::{Content, MAX_DOCUMENT_BYTES, Position, Record, Visit, too_long};
use crate::convert::columns::Unreadable;

const BUFFER_BYTES: usize = 1 << 16;
const MAX_XZ_KIBIBYTES: u32 = 1 << 18;
/// `zstd --long=31`, which large dumps of text are often made with, needs this window.
const MAX_ZSTD_WINDOW_LOG: u32 = 31;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LineFormat {
    Json,
    Text,
}

impl LineFormat {
    /// Only the name tells them apart, since any line of JSON is also text.
    pub(super) fn of(path: &Path) -> Option<Self> {
        let is_compressed = has_extension(path, &["gz", "zst", "zstd", "xz", "bz2"]);
        let inner = if is_compressed { path.with_extension("") } else { path.into() };
        if has_extension(&inner, &["jsonl", "ndjson", "json"]) {
            Some(Self::Json)
        } else if has_extension(&inner, &["txt", "text"]) {
            Some(Self::Text)
        } else {
            None
        }
    }
}

/// `head` is the file's first bytes.
pub(super) fn read(
    file: &File,
    head: &[u8],
    format: LineFormat,
    unit: TextUnit,
    visit: Visit<'_>,
) -> Result<(), Unreadable> {
    let mut lines = Lines::open(file, head)?;
    let unit = if format == LineFormat::Json { TextUnit::Line } else { unit };
    while let Some((position, text)) = next_document(&mut lines, unit)? {
        let bytes = text.len();
        let content = match format {
            LineFormat::Json => Content::Json(text),
            LineFormat::Text => Content::Text(text),
        };
        if !visit(Record { position, content, bytes }, lines.share_read) {
            break;
        }
    }
    Ok(())
}

/// The next document that is not blank, and its first line.
fn next_document(
    lines: &mut Lines<'_>,
    unit: TextUnit,
) -> Result<Option<(Position, String)>, Unreadable> {
    let mut text = String::new();
    let mut position = Position::Line(lines.count + 1);
    while let Some(line) = lines.next()? {
        if unit != TextUnit::File && line.trim().is_empty() {
            if !text.is_empty() {
                break;
            }
            position = Position::Line(lines.count + 1);
            continue;
        }
        text.push_str(&line);
        if text.len() > MAX_DOCUMENT_BYTES + 1 {
            return Err(Unreadable(too_long(position)));
        }
        if unit == TextUnit::Line {
            break;
        }
    }
    if unit != TextUnit::File && text.ends_with('\n') {
        text.pop();
    }
    Ok((!text.trim().is_empty()).then_some((position, text)))
}

struct Lines<'a> {
    file: &'a File,
    file_bytes: u64,
    reader: BufReader<Box<dyn Read + 'a>>,
    /// Whether the last line ended in a carriage return, to which a line feed may belong.
    is_after_return: bool,
    count: u64,
    share_read: f64,
}

impl<'a> Lines<'a> {
    fn open(file: &'a File, head: &[u8]) -> Result<Self, Unreadable> {
        let mut decoding = DecodeReaderBytesBuilder::new();
        // UTF-8 passes unchanged, so that a bad byte is an error rather than replaced.
        let mut decoded = decoding.utf8_passthru(true).strip_bom(true).build(inflated(file, head)?);
        let mut start = Vec::new();
        decoded.by_ref().take(256).read_to_end(&mut start)?;
        if !start.is_empty()
            && let Some(found) = tallow_files::identify(&start)
        {
            return Err(Unreadable(format!("expected text, found {found}")));
        }
        let whole: Box<dyn Read> = Box::new(io::Cursor::new(start).chain(decoded));
        Ok(Self {
            file,
            file_bytes: file.metadata()?.len(),
            reader: BufReader::with_capacity(BUFFER_BYTES, whole),
            is_after_return: false,
            count: 0,
            share_read: 0.0,
        })
    }

    /// The next line, with `\n` for whichever line end it has.
    fn next(&mut self) -> Result<Option<String>, Unreadable> {
        let position = Position::Line(self.count + 1);
        let at_line = |cause: &dyn std::fmt::Display| Unreadable(format!("at {position}: {cause}"));
        let bytes = self.next_bytes().map_err(|cause| at_line(&cause))?;
        if bytes.is_empty() {
            return Ok(None);
        }
        if bytes.len() > MAX_DOCUMENT_BYTES + 1 {
            return Err(Unreadable(too_long(position)));
        }
        self.count += 1;
        let is_binary = memchr::memchr(0, &bytes).is_some();
        match String::from_utf8(bytes) {
            // Files that were joined have a byte order mark where each began.
            Ok(line) if !is_binary => match line.strip_prefix('\u{feff}') {
                Some(rest) => Ok(Some(rest.into())),
                None => Ok(Some(line)),
            },
            _ => Err(at_line(&"this is not UTF-8 text; save the file as UTF-8")),
        }
    }

    /// Stops early in a line that is past the limit.
    fn next_bytes(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        while line.len() <= MAX_DOCUMENT_BYTES + 1 {
            if self.reader.buffer().is_empty() {
                self.share_read = self.file.stream_position()? as f64 / self.file_bytes as f64;
            }
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                break;
            }
            if std::mem::take(&mut self.is_after_return) && buffer[0] == b'\n' {
                self.reader.consume(1);
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', buffer) else {
                let length = buffer.len();
                line.extend_from_slice(buffer);
                self.reader.consume(length);
                continue;
            };
            self.is_after_return = buffer[end] == b'\r';
            line.reserve(end + 1);
            line.extend_from_slice(&buffer[..end]);
            line.push(b'\n');
            self.reader.consume(end + 1);
            break;
        }
        Ok(line)
    }
}

fn inflated<'a>(file: &'a File, head: &[u8]) -> io::Result<Box<dyn Read + 'a>> {
    let stored = BufReader::with_capacity(BUFFER_BYTES, file);
    Ok(match head {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
        // The second is a frame to skip, which pzstd puts first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(stored)?;
            decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(stored, true, MAX_XZ_KIBIBYTES))
        }
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => {
            Box::new(bzip2::bufread::MultiBzDecoder::new(stored))
        }
        _ => Box::new(stored),
    })
}
