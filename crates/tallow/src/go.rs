//! `tallow go`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde_json::json;
use tallow_go::{GoBatch, GoConfig, GoDataset, PackConfig, PackEvent, Split};
use tallow_loader::Order;

use crate::batches::{BatchFlags, nested};
use crate::output::Output;
use crate::table::abridged;
use crate::{Usage, stderr};

#[derive(Subcommand)]
pub enum Command {
    /// Show each game's board, setup stones and moves
    #[command(after_help = "Example:\n  tallow go info game.sgf")]
    Info {
        /// SGF files, or folders of them
        #[arg(required = true)]
        sgf: Vec<PathBuf>,
    },
    /// Turn SGF games into token shards for train, val and test
    #[command(after_help = "Example:\n  tallow go pack games/ --out data/go")]
    Pack {
        /// SGF files, or folders of them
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
    },
    /// Print one epoch's batches, as a model would get them
    #[command(
        after_help = "Example:\n  tallow go batches data/go --split val --batch-size 4 --limit 2"
    )]
    Batches {
        /// The folder that holds train, val and test
        dir: PathBuf,
        /// train, val or test
        #[arg(long, default_value = "train")]
        split: Split,
        /// Records in a batch, on each rank [default: 32]
        #[arg(long, value_name = "N")]
        batch_size: Option<usize>,
        /// The int64 feature that holds the tokens [default: input_ids]
        #[arg(long, value_name = "NAME")]
        feature: Option<String>,
        /// full, or blocks to read long runs and only this rank's share [default: full]
        #[arg(long)]
        order: Option<Order>,
        #[command(flatten)]
        flags: Box<BatchFlags>,
    },
}

impl Command {
    pub fn run(self, output: &mut Output) -> Result<()> {
        match self {
            Self::Info { sgf } => info(&sgf, output),
            Self::Pack { inputs, out, seq_len, board_size, split } => {
                let config = PackConfig::default()
                    .with_seq_len(seq_len)
                    .with_board_size(board_size)
                    .with_shares(split);
                pack(&inputs, out, &config, output)
            }
            Self::Batches { dir, split, batch_size, feature, order, flags } => {
                let mut config: GoConfig = flags.config_file()?.table("go")?;
                flags.apply(
                    &mut config.seed,
                    &mut config.shard,
                    &mut config.threads,
                    &mut config.keep_remainder,
                )?;
                config.batch_size = batch_size.unwrap_or(config.batch_size);
                config.order = order.unwrap_or(config.order);
                config.feature = feature.unwrap_or(config.feature);
                flags.for_each(&GoDataset::open(dir, config)?.split(split)?, output, print_batch)
            }
        }
    }
}

fn shares(text: &str) -> Result<[f64; 3], Usage> {
    let shares: Option<Vec<f64>> =
        text.split(['/', ',']).map(|share| share.trim().parse().ok()).collect();
    shares
        .and_then(|shares| shares.try_into().ok())
        .ok_or_else(|| Usage("expected three numbers, like 90/5/5".into()))
}

fn info(paths: &[PathBuf], output: &mut Output) -> Result<()> {
    let mut failures = 0;
    for found in paths.iter().map(|path| tallow_go::find_sgf(&[path])) {
        let files = found.inspect_err(|error| stderr::line("error", error)).unwrap_or_default();
        failures += usize::from(files.is_empty());
        for path in files {
            for game in tallow_go::read_sgf(&path) {
                let Ok(game) = game.inspect_err(|error| stderr::line("error", error)) else {
                    failures += 1;
                    continue;
                };
                let (path, size, setup, moves) =
                    (path.display().to_string(), game.size, game.setup_stones(), game.moves());
                output.item(
                    &json!({"path": path, "size": size, "setup": setup, "moves": moves}),
                    [
                        ("path", path),
                        ("size", size.to_string()),
                        ("setup", setup.to_string()),
                        ("moves", moves.to_string()),
                    ],
                )?;
            }
        }
    }
    ensure!(
        failures == 0,
        "{failures} of the folders, files or games gave no game that can be read"
    );
    Ok(())
}

fn pack(inputs: &[PathBuf], out: PathBuf, config: &PackConfig, output: &mut Output) -> Result<()> {
    let bar = stderr::progress_bar().with_message("packing");
    let summary = tallow_go::pack(inputs, out, config, |event| match event {
        PackEvent::Progress { done, total } => {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
        PackEvent::Skipped(reason) => stderr::line("skipped", reason),
        _ => {}
    })?;
    let records: Vec<_> =
        summary.records.iter().map(|(split, count)| format!("{split} {count}")).collect();
    output.item(
        &summary,
        [
            ("games", summary.games.to_string()),
            ("duplicates", summary.duplicates.to_string()),
            ("skipped", summary.skipped.to_string()),
            ("records", records.join(", ")),
        ],
    )
}

fn print_batch(output: &mut Output, batch: GoBatch) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Line<'a, Ids, Mask> {
        inputs: Ids,
        labels: Ids,
        #[serde(skip_serializing_if = "Option::is_none")]
        mask: Option<Mask>,
        records: &'a [u64],
        filler: usize,
    }
    let real = batch.real_rows;
    let line = Line {
        inputs: nested(&batch.inputs, real),
        labels: nested(&batch.labels, real),
        mask: batch.mask.as_ref().map(|mask| nested(mask, real)),
        records: &batch.records[..real],
        filler: batch.records.len() - real,
    };
    let row = [
        ("shape", format!("{real} × {}", batch.inputs.ncols())),
        ("records", abridged(line.records)),
        ("first inputs", abridged(batch.inputs.row(0).iter().filter(|_| real > 0))),
    ];
    output.item(&line, row)
}
