//! NumPy arrays and the delta cache.

use std::path::Path;

use tallow_delta::{DeltaCache, WriterConfig};

use crate::{BETWEEN, parts, write};

/// The sparse statistics' extremes are those of the dense delta.
fn use_cache(path: &Path) -> Option<()> {
    let cache = DeltaCache::open(path).ok()?;
    let cells: Vec<_> = cache.cell_names().take(2).collect();
    let sources = [cells.first()?];
    let targets = [cells.last()?];
    let genes: Vec<_> = (0..cache.genes().min(40) as u32).rev().collect();
    let stats = cache.row_stats(&sources, &targets, &genes).ok()?;
    let dense = cache.lookup_delta(&sources, &targets, &genes).unwrap();
    for (stats, row) in stats.rows().into_iter().zip(dense.rows()) {
        assert_eq!(
            [stats[2], stats[3]],
            [f32::max, f32::min].map(|pick| row.iter().copied().reduce(pick).unwrap())
        );
    }
    Some(())
}

pub(crate) fn npy_seeds() -> Vec<Vec<u8>> {
    let array = |descr: &str, data: &[u8]| {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (2, 2, 1), }}\n");
        [&b"\x93NUMPY\x01\0"[..], &[header.len() as u8, 0], header.as_bytes(), data].concat()
    };
    let values = [1f32, -2.0, 0.5, 3.0].map(f32::to_le_bytes).concat();
    vec![
        [array("<f4", &values), array(">i2", &[0, 1, 0, 0, 0, 0, 0, 1]), b"a\r\nb\n".into()]
            .join(BETWEEN),
    ]
}

/// What an import accepts is a sound cache.
pub(crate) fn npy(input: &[u8], folder: &Path) -> Option<()> {
    for (name, bytes) in
        ["values.npy", "indices.npy", "cells.txt", "genes.txt"].into_iter().zip(parts(input))
    {
        write(folder, name, bytes);
    }
    let path = folder.join("cache");
    tallow_delta::import_npy(folder, &path, WriterConfig::default(), |_, _| {}).ok()?;
    let cache = DeltaCache::open(&path).unwrap();
    cache.verify(&Vec::from_iter(cache.cell_names())).unwrap();
    use_cache(&path)
}

/// A directory with the matrices before it, or else the genes and value size, and two matrices.
pub(crate) fn cache_seeds() -> Vec<Vec<u8>> {
    let stored = include_bytes!("../../fixtures/v1/cache.delta");
    let (rest, length) = stored[12..stored.len() - 4].split_last_chunk().unwrap();
    let (matrices, directory) = rest.split_at(rest.len() - u64::from_le_bytes(*length) as usize);
    let long_row = (0..12u16).chain(0x3c00..0x3c0c).flat_map(u16::to_le_bytes);
    let long: Vec<_> = long_row.chain([12u32.to_le_bytes(); 12].concat()).collect();
    vec![
        [matrices, directory].join(BETWEEN),
        [&[3, 2][..], &matrices[..24], &matrices[24..]].join(BETWEEN),
        [&[12, 2][..], &long, &[0; 48]].join(BETWEEN),
    ]
}

pub(crate) fn cache(input: &[u8], folder: &Path) -> Option<()> {
    let (matrices, mut directory) = match parts(input)[..] {
        [matrices, directory] => (matrices.to_vec(), directory.to_vec()),
        [&[genes, value_bytes], first, second] => {
            let mut directory = [genes, value_bytes, genes, 0, 2]
                .map(|number| u64::from(number).to_le_bytes())
                .concat();
            for (name, start, matrix) in [(b'a', 12, first), (b'b', 12 + first.len(), second)] {
                directory.extend([1, 0, 0, 0, 0, 0, 0, 0, name]);
                directory.extend(
                    [start as u64, matrix.len() as u64, crc32fast::hash(matrix).into()]
                        .map(u64::to_le_bytes)
                        .concat(),
                );
            }
            ([first, second].concat(), directory)
        }
        _ => return None,
    };
    directory.extend((directory.len() as u64).to_le_bytes());
    directory.extend(crc32fast::hash(&directory).to_le_bytes());
    use_cache(&write(folder, "cache", [&b"TLWDELTA\x01\0\0\0"[..], &matrices, &directory].concat()))
}
