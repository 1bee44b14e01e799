//! `tallow go`.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;
use tallow_go::{Error, Game, GoConfig, GoDataset, PackConfig, PackSummary, SkipReason};
use tallow_tokens::Dtype;

use crate::batches::BatchFlags;
use crate::output::Output;
use crate::token_rows::{self, Numbering};
use crate::{Usage, stderr};

#[derive(Subcommand)]
pub enum Command {
    /// Show each game's board, setup stones and moves
    #[command(after_help = "Example:\n  tallow go info game.sgf")]
    Info {
        /// SGF files, archives, or folders of them
        #[arg(required = true)]
        sgf: Vec<PathBuf>,
    },
    Pack(Pack),
    Batches(Box<Batches>),
}

/// Turn SGF games into token shards for train, val and test
#[derive(Args)]
#[command(after_help = "Example:\n  tallow go pack games/ --out data/go")]
pub struct Pack {
    /// SGF files, archives, or folders of them
    #[arg(required = true, value_name = "SGF_OR_DIR")]
    inputs: Vec<PathBuf>,
    /// The folder to write; an earlier pack in it is replaced
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Records hold this many tokens and one more
    #[arg(long, value_name = "N", default_value_t = PackConfig::default().seq_len)]
    seq_len: usize,
    /// Games on other boards are skipped
    #[arg(long, value_name = "N", default_value_t = PackConfig::default().board_size)]
    board_size: u8,
    /// The shares of the splits
    #[arg(long, value_name = "TRAIN/VAL/TEST", default_value = "90/5/5", value_parser = shares)]
    split: [f64; 3],
    /// Continue a game that is longer than a record in the next, instead of skipping it
    #[arg(long)]
    continue_games: bool,
    /// Name everything that is skipped, not only the first few
    #[arg(long)]
    list_skipped: bool,
}

/// Print one epoch's batches, as a model would get them
#[derive(Args)]
#[command(
    after_help = "Example:\n  tallow go batches data/go --split val --batch-size 4 --limit 2"
)]
pub struct Batches {
    /// The folder that holds train, val and test
    dir: PathBuf,
    /// The feature that holds the tokens [default: input_ids]
    #[arg(long, value_name = "NAME")]
    feature: Option<String>,
    /// The type of the ids, if the feature holds an array's raw bytes
    #[arg(long, value_name = "TYPE")]
    dtype: Option<Dtype>,
    /// Turn or mirror each game of train, in one of the board's eight ways
    #[arg(long)]
    symmetries: bool,
    /// Also read the shards in the folders within the split's
    #[arg(long)]
    recursive: bool,
    /// Read only files named like *.tfrecord
    #[arg(long)]
    shards_by_name: bool,
    #[command(flatten)]
    flags: BatchFlags,
}

impl Command {
    pub fn run(self, output: &mut Output) -> Result<()> {
        match self {
            Self::Info { sgf } => info(&sgf, output),
            Self::Pack(pack) => pack.run(output),
            Self::Batches(batches) => batches.run(output),
        }
    }
}

impl Batches {
    fn run(self, output: &mut Output) -> Result<()> {
        let flags = self.flags;
        let mut config: GoConfig = flags.config_file()?.table("go")?;
        flags.apply(&mut config.loader)?;
        config.feature = self.feature.unwrap_or(config.feature);
        config.dtype = self.dtype.or(config.dtype);
        config.symmetries |= self.symmetries;
        config.recursive |= self.recursive;
        config.shards_by_name |= self.shards_by_name;
        let loader = GoDataset::open(self.dir, config)?.split(flags.split()?)?;
        flags.for_each(&loader, output, |output, batch| {
            token_rows::print(output, &batch, Numbering::Records, true)
        })
    }
}

fn shares(text: &str) -> Result<[f64; 3], Usage> {
    let parsed: Vec<_> = text.split(['/', ',']).map(|share| share.trim().parse::<f64>()).collect();
    match parsed[..] {
        [Ok(train), Ok(val), Ok(test)] => Ok([train, val, test]),
        _ => Err(Usage("expected three numbers, like 90/5/5".into())),
    }
}

fn info(paths: &[PathBuf], output: &mut Output) -> Result<()> {
    let mut failures = 0;
    let mut fail = |error: &dyn Display| {
        stderr::line("error", error);
        failures += 1;
    };
    for input in paths {
        let mut is_empty = true;
        let outcome = tallow_go::for_each_game(input, |path, game| {
            is_empty = false;
            match game {
                Ok(game) => print_game(path, &game, output)?,
                Err(error) => fail(&error),
            }
            anyhow::Ok(())
        });
        match outcome {
            Err(error) if error.is::<Error>() => fail(&error),
            Ok(()) if is_empty => fail(&format_args!(
                "{} holds no SGF file; `tallow go batches` reads packed games",
                input.display()
            )),
            outcome => outcome?,
        }
    }
    ensure!(
        failures == 0,
        "{failures} of the folders, files or games gave no game that can be read"
    );
    Ok(())
}

fn print_game(path: &Path, game: &Game, output: &mut Output) -> Result<()> {
    let path = path.display().to_string();
    let setup = game.setup_stones();
    let moves = game.moves();
    output.item(
        &json!({"path": path, "size": game.size, "setup": setup, "moves": moves}),
        [
            ("path", path),
            ("size", game.size.to_string()),
            ("setup", setup.to_string()),
            ("moves", moves.to_string()),
        ],
    )
}

impl Pack {
    fn run(self, output: &mut Output) -> Result<()> {
        let config = PackConfig::default()
            .with_seq_len(self.seq_len)
            .with_board_size(self.board_size)
            .with_shares(self.split)
            .with_continue_games(self.continue_games)
            .with_list_skipped(self.list_skipped);
        let summary =
            tallow_go::pack(&self.inputs, self.out, &config, stderr::progress("packing"))?;
        print_summary(&summary, output)
    }
}

fn print_summary(summary: &PackSummary, output: &mut Output) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        summary: &'a PackSummary,
        padding: f64,
    }
    for (&reason, count) in &summary.skipped_by_reason {
        let remedy =
            if reason == SkipReason::TooLong { "; --continue-games keeps them" } else { "" };
        log::info!("{count} skipped: {reason}{remedy}");
    }
    let records: Vec<_> =
        summary.records.iter().map(|(split, count)| format!("{split} {count}")).collect();
    output.item(
        &Line { summary, padding: summary.padding() },
        [
            ("games", summary.games.to_string()),
            ("duplicates", summary.duplicates.to_string()),
            ("skipped", summary.skipped.to_string()),
            ("records", records.join(", ")),
            ("padding", format!("{:.1}%", 100.0 * summary.padding())),
        ],
    )
}
