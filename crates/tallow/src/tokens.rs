//! `tallow tokens`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use serde_json::json;
use tallow_tokens::{Dtype, Error, Pack, Split, TokenConfig, TokenDataset, TokenFile, TokenSource};

use crate::batches::BatchFlags;
use crate::config_file::ConfigFile;
use crate::output::Output;
use crate::token_convert::Convert;
use crate::token_rows::{self, Numbering};
use crate::{Usage, stderr};

#[derive(Subcommand)]
pub enum Command {
    /// Show each file's format and counts, and verify its index
    #[command(after_help = "Example:\n  tallow tokens info data/train.bin --dtype u16")]
    Info {
        /// Token files, or folders of them
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The type of the ids in files that don't state it, such as u16 or u32
        #[arg(long, value_name = "TYPE")]
        dtype: Option<Dtype>,
        /// The feature of TFRecord files that holds the ids [default: input_ids]
        #[arg(long, value_name = "NAME")]
        feature: Option<String>,
        /// TOML with the job's settings; flags win over it
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    Batches(Box<Batches>),
    /// Put the tables of `--pack fit` and of TFRecord beside the data, for nodes that read them from a URL
    #[command(
        after_help = "Example:\n  tallow tokens index s3://data/web --pack fit --seq-len 2048"
    )]
    Index {
        /// A token file or a folder of them
        path: PathBuf,
        #[command(flatten)]
        rows: RowFlags,
        /// TOML with the job's settings; flags win over it
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    Convert(Convert),
}

/// Print one epoch's batches, as a model would get them
#[derive(Args)]
#[command(
    after_help = "Examples:\n  tallow tokens batches data/train.bin --dtype u16 --seq-len 1024 --limit 2\n  tallow tokens batches web=0.7 code=0.3 --seq-len 2048 --pack fit --limit 2"
)]
pub struct Batches {
    /// Token files or folders, all with a weight or all without
    #[arg(required = true, value_name = "PATH[=WEIGHT]")]
    sources: Vec<TokenSource>,
    #[command(flatten)]
    rows: RowFlags,
    /// The feature of TFRecord files that holds the ids [default: input_ids]
    #[arg(long, value_name = "NAME")]
    feature: Option<String>,
    /// Hold out this share of each source, at its end [default: 0]
    #[arg(long, value_name = "SHARE")]
    validation: Option<f64>,
    #[command(flatten)]
    flags: BatchFlags,
}

/// How token files become rows.
#[derive(Args)]
pub struct RowFlags {
    /// Inputs in a row of tokens [default: 1024]
    #[arg(long, value_name = "N")]
    seq_len: Option<usize>,
    /// The type of the ids in token files that don't state it, such as u16 or u32
    #[arg(long, value_name = "TYPE")]
    dtype: Option<Dtype>,
    /// The id that ends a document
    #[arg(long, value_name = "ID")]
    eos: Option<u32>,
    /// The id that begins a document, as in llm.c's data
    #[arg(long, value_name = "ID")]
    bos: Option<u32>,
    /// concat cuts rows from the stream; fit packs whole documents; records takes each TFRecord as a row [default: records for packed games, fit for converted chats, else concat]
    #[arg(long)]
    pack: Option<Pack>,
}

impl RowFlags {
    pub fn apply(&self, config: &mut TokenConfig) {
        config.seq_len = self.seq_len.or(config.seq_len);
        config.dtype = self.dtype.or(config.dtype);
        config.eos = self.eos.or(config.eos);
        config.bos = self.bos.or(config.bos);
        config.pack = self.pack.or(config.pack);
    }
}

impl Command {
    pub fn run(self, output: &mut Output) -> Result<()> {
        match self {
            Self::Info { paths, dtype, feature, config } => {
                let mut config: TokenConfig =
                    ConfigFile::read(config.as_deref())?.table("tokens")?;
                config.dtype = dtype.or(config.dtype);
                config.feature = feature.unwrap_or(config.feature);
                info(&paths, &config, output)
            }
            Self::Batches(batches) => batches.run(output),
            Self::Index { path, rows, config } => {
                let mut config = ConfigFile::read(config.as_deref())?.table("tokens")?;
                rows.apply(&mut config);
                let files = tallow_tokens::ship_indexes(&path, &config)?.len();
                crate::list_files::after_indexing(&path)?;
                output.item(&json!({"files": files}), [("files", files.to_string())])
            }
            Self::Convert(convert) => convert.run(output),
        }
    }
}

fn info(paths: &[PathBuf], config: &TokenConfig, output: &mut Output) -> Result<()> {
    let verified = |file: TokenFile| file.verify_index().map(|()| file);
    let files = paths.iter().flat_map(|path| match TokenFile::open_all(path, config) {
        Ok(files) => files.into_iter().map(verified).collect(),
        Err(error) => Vec::from([Err::<_, Error>(error)]),
    });
    stderr::each_sound(files, |file| {
        let path = file.path().display().to_string();
        let line = json!({
            "path": path,
            "format": file.format(),
            "dtype": file.dtype(),
            "tokens": file.tokens(),
            "documents": file.documents(),
        });
        let row = [
            ("path", path),
            ("format", file.format().to_string()),
            ("dtype", file.dtype().to_string()),
            ("tokens", file.tokens().to_string()),
            ("documents", file.documents().map_or("-".into(), |count| count.to_string())),
        ];
        output.item(&line, row)
    })
}

impl Batches {
    fn run(self, output: &mut Output) -> Result<()> {
        let config = self.config()?;
        let split = self.flags.split()?;
        let dataset = TokenDataset::mix(self.sources, config)?;
        let loader = match dataset.split(split) {
            Err(error @ Error::NoSplit { .. }) if split != Split::Train => {
                bail!(Usage(error.to_string()))
            }
            opened => opened?,
        };
        if split == Split::Train {
            for source in dataset.sources() {
                log::info!("{source}");
            }
        }
        let may_be_padded = matches!(dataset.config().pack, Some(Pack::Fit | Pack::Records));
        self.flags.for_each(&loader, output, |output, batch| {
            token_rows::print(output, &batch, Numbering::Rows, may_be_padded)
        })
    }

    fn config(&self) -> Result<TokenConfig> {
        let mut config: TokenConfig = self.flags.config_file()?.table("tokens")?;
        self.flags.apply(&mut config.loader)?;
        self.rows.apply(&mut config);
        config.feature = self.feature.clone().unwrap_or(config.feature);
        config.validation = self.validation.unwrap_or(config.validation);
        Ok(config)
    }
}
