//! The cache on local disk, which all processes of a node share. `lib.rs` has its format.
//!
//! A page is used only if it matches its checksum, which is written after the page. So a kill, a
//! second writer of the same bytes or any damage costs a request, and never gives a wrong byte.

mod space;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Once;

use self::space::Space;
use crate::Format;

pub(super) const PAGE_BYTES: u64 = 32 << 10;
const SEGMENT_BYTES: u64 = 2 << 20;
const FORMAT: Format = Format::new("remote cache", *b"TLWPAGES", 1);
/// The offsets in a segment's file at which its checksums and its pages begin.
const CHECKSUMS_AT: u64 = 16;
const PAGES_AT: u64 = 4096;

/// One version of an object.
#[derive(Clone, Copy, Debug)]
pub(super) struct Identity {
    pub(super) hash: u128,
    pub(super) size: u64,
}

pub(super) struct Disk {
    space: Space,
    warned_of_damage: Once,
    warned_of_writing: Once,
}

/// The part of some pages that lies in one segment's file.
struct Stretch {
    object: Identity,
    /// The range within the object.
    bytes: Range<u64>,
}

impl Disk {
    pub(super) fn open(folder: PathBuf, limit_bytes: u64) -> Self {
        let space = Space::new(folder, limit_bytes);
        Self { space, warned_of_damage: Once::new(), warned_of_writing: Once::new() }
    }

    /// How many of some pages have been written.
    pub(super) fn pages_among(&self, object: Identity, pages: Range<u64>) -> u64 {
        let opened = stretches(object, pages).filter_map(|stretch| self.open_segment(&stretch));
        opened.flat_map(|(_, checksums)| checksums).filter(|&stated| stated != 0).count() as u64
    }

    /// Reads some pages. If any are lacking, gives the byte range from the first to the last of
    /// those.
    pub(super) fn read(
        &self,
        object: Identity,
        pages: Range<u64>,
        buffer: &mut [u8],
    ) -> Option<Range<u64>> {
        let mut lacking: Option<Range<u64>> = None;
        let mut page_buffers = buffer.chunks_mut(PAGE_BYTES as usize);
        for stretch in stretches(object, pages) {
            let segment = self.open_segment(&stretch);
            for (number, (page, bytes)) in stretch.pages().zip(&mut page_buffers).enumerate() {
                let is_sound = match &segment {
                    Some((file, checksums)) if checksums[number] != 0 => {
                        let is_intact =
                            file.read_exact_at(bytes, offset_in_segment_file(page.start)).is_ok()
                                && checksum(object, page.start, bytes) == checksums[number];
                        self.verified(is_intact, &stretch)
                    }
                    _ => false,
                };
                if !is_sound {
                    lacking.get_or_insert(page.clone()).end = page.end;
                }
            }
        }
        lacking
    }

    /// The segment's file, and the checksums that it states for these pages.
    fn open_segment(&self, stretch: &Stretch) -> Option<(File, Vec<u64>)> {
        let file = File::open(self.space.path_of(&stretch.name())).ok()?;
        let checksums = stretch.stated_checksums(&file).ok()?;
        Some((file, checksums))
    }

    fn verified(&self, is_sound: bool, stretch: &Stretch) -> bool {
        if !is_sound {
            self.warned_of_damage.call_once(|| {
                let path = self.space.path_of(&stretch.name());
                log::warn!(
                    "{}: the cache is damaged, and such parts are fetched again",
                    path.display()
                );
            });
        }
        is_sound
    }

    /// Keeps whole pages, if it can.
    pub(super) fn write(&self, object: Identity, first_byte: u64, pages: &[u8]) {
        for stretch in stretches(object, first_byte..first_byte + pages.len() as u64) {
            let own = (stretch.bytes.start - first_byte) as usize
                ..(stretch.bytes.end - first_byte) as usize;
            if let Err(cause) = self.write_stretch(&stretch, &pages[own]) {
                self.warned_of_writing.call_once(|| {
                    log::warn!(
                        "{}: cannot write: {cause}; data will be fetched again in each epoch, unless \
                         TALLOW_CACHE names another folder with room",
                        self.space.path_of("").display()
                    );
                });
            }
        }
    }

    fn write_stretch(&self, stretch: &Stretch, bytes: &[u8]) -> io::Result<()> {
        let Some(file) = self.space.file(&stretch.name(), stretch.file_bytes())? else {
            return Ok(());
        };
        file.write_all_at(&FORMAT.header(), 0)?;
        file.write_all_at(bytes, offset_in_segment_file(stretch.bytes.start))?;
        let pages = stretch.pages().zip(bytes.chunks(PAGE_BYTES as usize));
        let checksums =
            pages.map(|(page, bytes)| checksum(stretch.object, page.start, bytes).to_le_bytes());
        file.write_all_at(Vec::from_iter(checksums).as_flattened(), stretch.first_checksum())
    }
}

fn stretches(object: Identity, pages: Range<u64>) -> impl Iterator<Item = Stretch> {
    (pages.start / SEGMENT_BYTES..pages.end.div_ceil(SEGMENT_BYTES)).map(move |segment| {
        let start = pages.start.max(segment * SEGMENT_BYTES);
        Stretch { object, bytes: start..pages.end.min((segment + 1) * SEGMENT_BYTES) }
    })
}

impl Stretch {
    fn name(&self) -> String {
        format!("{:032x}-{}.v1", self.object.hash, self.bytes.start / SEGMENT_BYTES)
    }

    fn file_bytes(&self) -> u64 {
        let segment_start = self.bytes.start - self.bytes.start % SEGMENT_BYTES;
        PAGES_AT + SEGMENT_BYTES.min(self.object.size - segment_start)
    }

    fn pages(&self) -> impl Iterator<Item = Range<u64>> {
        let starts = self.bytes.clone().step_by(PAGE_BYTES as usize);
        starts.map(|start| start..self.bytes.end.min(start + PAGE_BYTES))
    }

    fn first_checksum(&self) -> u64 {
        CHECKSUMS_AT + self.bytes.start % SEGMENT_BYTES / PAGE_BYTES * size_of::<u64>() as u64
    }

    /// 0 for a page that was never written.
    fn stated_checksums(&self, file: &File) -> io::Result<Vec<u64>> {
        let mut stated = vec![[0; 8]; self.pages().count()];
        file.read_exact_at(stated.as_flattened_mut(), self.first_checksum())?;
        Ok(stated.into_iter().map(u64::from_le_bytes).collect())
    }
}

/// Where a byte of the object lies in its segment's file.
fn offset_in_segment_file(byte: u64) -> u64 {
    PAGES_AT + byte % SEGMENT_BYTES
}

/// The checksum depends on the object and the page's position, so a page is sound only where it was
/// written. It is never 0.
fn checksum(object: Identity, first_byte: u64, page: &[u8]) -> u64 {
    let position = (object.hash as u32 ^ (first_byte / PAGE_BYTES) as u32) | 1 << 31;
    u64::from(position) << 32 | u64::from(crc32fast::hash(page))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: u64 = 2 * SEGMENT_BYTES + 3 * PAGE_BYTES + 100;
    const OBJECT: Identity = Identity { hash: 7, size: SIZE };

    fn contents() -> Vec<u8> {
        (0..SIZE).map(|at| (at % 251) as u8).collect()
    }

    fn read(disk: &Disk, object: Identity, pages: Range<u64>) -> (Vec<u8>, Option<Range<u64>>) {
        let mut buffer = vec![0; (pages.end - pages.start) as usize];
        let lacking = disk.read(object, pages, &mut buffer);
        (buffer, lacking)
    }

    fn used(folder: &std::path::Path) -> u64 {
        let files = std::fs::read_dir(folder).unwrap();
        files.flat_map(|file| file.unwrap().metadata()).map(|file| file.len()).sum()
    }

    #[test]
    fn gives_what_was_written_and_names_what_is_lacking_or_damaged() {
        let dir = tempfile::tempdir().unwrap();
        let disk = Disk::open(dir.path().into(), 1 << 30);
        let all = contents();
        assert_eq!(read(&disk, OBJECT, 0..SIZE).1, Some(0..SIZE));
        assert_eq!(disk.pages_among(OBJECT, 0..SIZE), 0);
        disk.write(OBJECT, PAGE_BYTES, &all[PAGE_BYTES as usize..]);
        assert_eq!(read(&disk, OBJECT, 0..SIZE).1, Some(0..PAGE_BYTES));
        assert_eq!(disk.pages_among(OBJECT, 0..SIZE), 2 * 64 + 3);
        disk.write(OBJECT, 0, &all[..PAGE_BYTES as usize]);
        assert!(read(&disk, OBJECT, 0..SIZE) == (all.clone(), None));
        assert!(read(&disk, Identity { hash: 8, ..OBJECT }, 0..SIZE).1.is_some());

        let last = dir.path().join(format!("{:032x}-2.v1", 7));
        let sound = std::fs::read(&last).unwrap();
        let tail = 2 * SEGMENT_BYTES..SIZE;
        for at in (16..48).chain((PAGES_AT as usize..sound.len()).step_by(9001)) {
            let mut changed = sound.clone();
            changed[at] ^= 4;
            for damaged in [&changed, &sound[..at]] {
                std::fs::write(&last, damaged).unwrap();
                let lacking = read(&disk, OBJECT, tail.clone()).1.unwrap();
                disk.write(
                    OBJECT,
                    lacking.start,
                    &all[lacking.start as usize..lacking.end as usize],
                );
                assert!(
                    read(&disk, OBJECT, tail.clone()) == (all[tail.start as usize..].into(), None)
                );
            }
        }
    }

    #[test]
    fn writers_that_share_a_folder_never_pass_its_limit() {
        let dir = tempfile::tempdir().unwrap();
        let limit = 5 * SEGMENT_BYTES;
        let all = contents();
        let write = |writer: u128| {
            let disk = Disk::open(dir.path().into(), limit);
            for hash in (0..8).map(|object| writer << 8 | object) {
                disk.write(Identity { hash, size: SIZE }, 0, &all);
                // Under the lock, so that the sum is of one moment.
                let ledger = File::open(dir.path().join("ledger")).unwrap();
                ledger.lock().unwrap();
                assert!((1..=limit).contains(&used(dir.path())));
                if hash % 3 == 0 {
                    std::fs::write(dir.path().join("ledger"), [0; 16]).unwrap();
                }
            }
        };
        std::thread::scope(|scope| {
            (0..3).for_each(|writer| drop(scope.spawn(move || write(writer))))
        });
        Disk::open(dir.path().into(), SEGMENT_BYTES);
        assert!(used(dir.path()) <= SEGMENT_BYTES);
    }
}
