//! Synthetic games that a small model learns in seconds: Black wanders, and White mirrors each move.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tallow_go::PackConfig;
use tallow_loader::Rng;

const GAMES: usize = 1500;
const SIZE: u8 = 9;
const STEPS: [(u8, u8); 4] = [(1, 2), (2, SIZE - 1), (SIZE - 1, SIZE - 2), (SIZE - 2, 1)];

/// Writes the games as SGF and packs them, as a user would. Gives the packed folder.
pub(crate) fn make(scratch: &Path, seed: u64) -> Result<PathBuf> {
    let mut rng = Rng::new(&[seed]).named("go sample");
    let mut sgf = String::new();
    let letter = |line: u8| char::from(b'a' + line);
    for _ in 0..GAMES {
        write!(sgf, "(;SZ[{SIZE}]")?;
        let mut x = rng.below(SIZE.into()) as u8;
        let mut y = rng.below(SIZE.into()) as u8;
        for _ in 0..10 + rng.below(20) {
            let [a, b, c, d] = [x, y, SIZE - 1 - x, SIZE - 1 - y].map(letter);
            write!(sgf, ";B[{a}{b}];W[{c}{d}]")?;
            let (right, down) = STEPS[rng.below(STEPS.len())];
            x = (x + right) % SIZE;
            y = (y + down) % SIZE;
        }
        sgf.push_str(")\n");
    }
    let games = scratch.join("games.sgf");
    let packed = scratch.join("go");
    tallow_files::write_atomically(&games, sgf.as_bytes())?;
    let config = PackConfig::default().with_board_size(SIZE).with_seq_len(128);
    tallow_go::pack(&[games], &packed, &config, |_, _| {})?;
    Ok(packed)
}
