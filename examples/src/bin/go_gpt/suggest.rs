//! Runs the best checkpoint, with no group, optimizer or graph.

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use tallow_go::{Action, Color, Game, Point, Vocabulary};
use tallow_train::Saved;

use crate::model::Gpt;

const SHOWN: usize = 5;

/// Prints the likeliest tokens after a game's last move. With no file, the game is one black stone.
pub fn print_next_moves(folder: &str, vocabulary: Vocabulary, sgf: Option<&String>) -> Result<()> {
    let game = match sgf {
        Some(path) => tallow_go::read_sgf(path).swap_remove(0)?,
        None => opening(vocabulary.board_size()),
    };
    let mut ids = vocabulary.encode(&game).context("the game is on another size of board")?;
    ids.pop(); // `<end>`

    let best = Saved::best(folder)?;
    let model = Gpt::new(vocabulary.size() as usize, best.builder(DType::F32, &Device::Cpu)?)?;
    let logits = model.logits(&Tensor::new(&ids[..], &Device::Cpu)?.unsqueeze(0)?)?;
    let chances = tallow_ops::softmax(&logits.get(0)?.get(ids.len() - 1)?)?.to_vec1::<f32>()?;
    let mut ranked: Vec<_> = (0..).zip(chances).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));

    let name = |id| vocabulary.name(id).unwrap_or_default();
    let last = Vec::from_iter(ids[ids.len().saturating_sub(SHOWN)..].iter().copied().map(name));
    println!("after {}, by the checkpoint of step {}:", last.join(" "), best.step);
    for &(id, chance) in &ranked[..SHOWN] {
        println!("{:>8} {:5.1}%", name(id), 100.0 * chance);
    }
    Ok(())
}

/// On 19×19, the upper right star point.
fn opening(size: u8) -> Game {
    let row = size / 5;
    Game::new(size, vec![Action::Play(Color::Black, Point { row, column: size - 1 - row })])
}
