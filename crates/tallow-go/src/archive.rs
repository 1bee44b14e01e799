//! The SGF files within archives and compressed files, which are known by their names. Nothing is
//! written to disk.

use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord};
use tallow_files::{FileStream, Pattern, StoredFile, has_extension, is_clutter, is_hidden};

use crate::Error;
use crate::item::{Item, is_sgf};

/// Of an SGF file, or a zip within another archive, once it is inflated.
const MAX_MEMBER_BYTES: u64 = 256 << 20;
/// Layers of archives and of compression. A `.tar.gz` is two.
const MAX_DEPTH: usize = 6;
const TAR_BLOCK_BYTES: u64 = 512;
const MAX_XZ_KIBIBYTES: u32 = 1 << 20;

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

/// Each extension's codec, and the extension that stands in its place once inflated.
const COMPRESSED: [(&str, Codec, &str); 10] = [
    ("gz", Codec::Gzip, ""),
    ("bz2", Codec::Bzip2, ""),
    ("xz", Codec::Xz, ""),
    ("zst", Codec::Zstd, ""),
    ("zstd", Codec::Zstd, ""),
    ("tgz", Codec::Gzip, "tar"),
    ("tbz", Codec::Bzip2, "tar"),
    ("tbz2", Codec::Bzip2, "tar"),
    ("txz", Codec::Xz, "tar"),
    ("tzst", Codec::Zstd, "tar"),
];

impl Codec {
    /// With the name of what the file holds.
    fn of(name: &Path) -> Option<(Self, PathBuf)> {
        let found =
            COMPRESSED.into_iter().find(|(extension, ..)| has_extension(name, &[extension]));
        found.map(|(_, codec, inner)| (codec, name.with_extension(inner)))
    }

    fn decoder<'a>(self, stored: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(stored)),
            Self::Xz => {
                Box::new(lzma_rust2::XzReader::new_mem_limit(stored, true, MAX_XZ_KIBIBYTES))
            }
            Self::Zstd => Box::new(zstd::Decoder::new(stored)?),
        })
    }
}

pub(crate) fn is_archive(name: &Path) -> bool {
    match Codec::of(name) {
        Some((_, inner)) => is_sgf(&inner) || is_archive(&inner),
        None => has_extension(name, &["zip", "tar"]),
    }
}

/// Visits what an archive holds, in its order. Damage is an item too.
pub(crate) fn unpack<E>(
    path: &Path,
    visit: &mut dyn FnMut(Item) -> Result<(), E>,
) -> Result<(), E> {
    let mut unpacker = Unpacker { visit, failure: None };
    let outcome = if has_extension(path, &["zip"]) {
        let bytes = StoredFile::open(path).and_then(|file| file.lend(Pattern::Dense));
        bytes.and_then(|bytes| bytes.while_unchanged(|| unpacker.zip(path, &bytes, 1)))
    } else {
        let file = FileStream::open(path).map(BufReader::new);
        file.map(|mut file| unpacker.contents(path, path, &mut file, 0))
    };
    match outcome {
        Ok(outcome) => unpacker.report(path, outcome.map_err(|cause| real_cause(path, cause))),
        Err(error) => unpacker.give(Item::Broken(path.into(), error.into())),
    }
    unpacker.failure.map_or(Ok(()), Err)
}

fn real_cause(path: &Path, cause: io::Error) -> io::Error {
    match tallow_files::identify_file(path) {
        Some(kind) => io::Error::other(format!("{cause}; it begins as {kind}")),
        None => cause,
    }
}

struct Unpacker<'a, E> {
    visit: &'a mut dyn FnMut(Item) -> Result<(), E>,
    /// The visitor's, after which nothing more is read.
    failure: Option<E>,
}

impl<E> Unpacker<'_, E> {
    fn give(&mut self, item: Item) {
        if self.failure.is_none() {
            self.failure = (self.visit)(item).err();
        }
    }

    fn report(&mut self, path: &Path, outcome: io::Result<()>) {
        if let Err(cause) = outcome {
            let error = Error::Archive { path: path.into(), cause: cause.to_string() };
            self.give(Item::Broken(path.into(), error));
        }
    }

    /// `name` is `path` without the compression that has been undone.
    fn contents(
        &mut self,
        path: &Path,
        name: &Path,
        bytes: &mut dyn Read,
        depth: usize,
    ) -> io::Result<()> {
        if is_sgf(name) {
            self.give(Item::Unpacked(name.into(), whole(bytes)?));
            Ok(())
        } else if depth == MAX_DEPTH {
            Err(io::Error::other(format!("it is more than {MAX_DEPTH} archives deep")))
        } else if let Some((codec, inner)) = Codec::of(name) {
            self.contents(path, &inner, &mut codec.decoder(bytes)?, depth + 1)
        } else if has_extension(name, &["zip"]) {
            self.zip(path, &whole(bytes)?, depth + 1)
        } else {
            self.tar(path, bytes, depth + 1)
        }
    }

    /// The path of a member that is to be read.
    fn wanted(&mut self, archive: &Path, name: &Path) -> Option<PathBuf> {
        let parts = name.components().filter(|part| matches!(part, Component::Normal(_)));
        let name = PathBuf::from_iter(parts);
        let path = archive.join(&name);
        if name.file_name().is_none_or(is_hidden) || self.failure.is_some() {
            return None;
        }
        if name.iter().any(is_clutter) || !(is_sgf(&name) || is_archive(&name)) {
            self.give(Item::LeftOut(path));
            return None;
        }
        Some(path)
    }

    /// Archives that were joined are read to the end of the last, as is any compression's checksum.
    fn tar(&mut self, path: &Path, bytes: &mut dyn Read, depth: usize) -> io::Result<()> {
        let mut first_block = Vec::new();
        loop {
            self.tar_members(path, &mut first_block.as_slice().chain(&mut *bytes), depth)?;
            if self.failure.is_some() {
                return Ok(());
            }
            match after_tar(bytes)? {
                Some(block) => first_block = block,
                None => return Ok(()),
            }
        }
    }

    fn tar_members(&mut self, path: &Path, bytes: &mut dyn Read, depth: usize) -> io::Result<()> {
        let mut archive = tar::Archive::new(bytes);
        for member in archive.entries()? {
            let mut member = member?;
            let kind = member.header().entry_type();
            let name = member.path()?.into_owned();
            if kind.is_symlink() || kind.is_hard_link() {
                self.give(Item::LeftOut(path.join(name)));
            } else if !(kind.is_dir() || kind.is_pax_global_extensions())
                && let Some(path) = self.wanted(path, &name)
            {
                let outcome = self.contents(&path, &path, &mut member, depth);
                self.report(&path, outcome);
            }
            if self.failure.is_some() {
                return Ok(());
            }
        }
        Ok(())
    }

    fn zip(&mut self, path: &Path, bytes: &[u8], depth: usize) -> io::Result<()> {
        let archive = ZipArchive::from_slice(bytes).map_err(io::Error::other)?;
        let mut members = archive.entries();
        while let Some(member) = members.next_entry().map_err(io::Error::other)? {
            let name = String::from_utf8_lossy(member.file_path().as_ref()).replace('\\', "/");
            if !member.is_dir()
                && let Some(path) = self.wanted(path, name.as_ref())
            {
                let stored = archive.get_entry(member.wayfinder()).map_err(io::Error::other);
                let outcome = stored.and_then(|stored| {
                    let mut bytes = stored.verifying_reader(zip_decoder(&member, stored.data())?);
                    self.contents(&path, &path, &mut bytes, depth)
                });
                self.report(&path, outcome);
            }
        }
        Ok(())
    }
}

/// The next block that is not empty. A tar's list ends at the first of two empty blocks, or as
/// quietly where the file is cut.
fn after_tar(bytes: &mut dyn Read) -> io::Result<Option<Vec<u8>>> {
    for blocks_before in 0..MAX_MEMBER_BYTES / TAR_BLOCK_BYTES {
        let mut block = Vec::new();
        bytes.take(TAR_BLOCK_BYTES).read_to_end(&mut block)?;
        match block.iter().any(|&byte| byte != 0) {
            true if blocks_before == 0 => {
                return Err(io::Error::other("a member's header is blank"));
            }
            true => return Ok(Some(block)),
            false if !block.is_empty() => {}
            false if blocks_before > 0 => return Ok(None),
            false => return Err(io::Error::other("it is cut short: its end marker is missing")),
        }
    }
    Err(io::Error::other(format!("more than {MAX_MEMBER_BYTES} empty bytes follow its end")))
}

fn zip_decoder<'a>(
    member: &ZipFileHeaderRecord<'_>,
    stored: &'a [u8],
) -> io::Result<Box<dyn Read + 'a>> {
    match member.compression_method() {
        _ if member.flags().is_encrypted() => Err(io::Error::other("it is encrypted")),
        CompressionMethod::STORE => Ok(Box::new(stored)),
        CompressionMethod::DEFLATE => Ok(Box::new(flate2::bufread::DeflateDecoder::new(stored))),
        CompressionMethod::BZIP2 => Codec::Bzip2.decoder(stored),
        CompressionMethod::XZ => Codec::Xz.decoder(stored),
        CompressionMethod::ZSTD => Codec::Zstd.decoder(stored),
        other => Err(io::Error::other(format!("zip's method {other} is not supported"))),
    }
}

fn whole(stream: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if stream.take(MAX_MEMBER_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_MEMBER_BYTES {
        let cause = format!("it inflates to more than {MAX_MEMBER_BYTES} bytes; unpack it first");
        return Err(io::Error::other(cause));
    }
    Ok(bytes)
}
