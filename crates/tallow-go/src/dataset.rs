use std::ops::Deref;
use std::path::Path;

use tallow_tokens::{Pack, TokenConfig, TokenDataset};

use crate::{Error, Vocabulary, symmetry};

/// How shards become batches: the token dataset's settings.
pub type GoConfig = TokenConfig;

/// Token shards in `DIR/{train,val,test}`, written by [`pack`](crate::pack) or by anyone's
/// TensorFlow script.
///
/// It is the [`TokenDataset`] in which each record is a row, and has all its methods: `train`,
/// `validation`, `test` and the others. For packed games it adds the vocabulary and the symmetries.
#[derive(Clone, Debug)]
pub struct GoDataset {
    tokens: TokenDataset,
    vocabulary: Option<Vocabulary>,
}

impl GoDataset {
    /// Checks the folder and the config, and reads the vocabulary if there is one. A split is
    /// indexed when its loader is asked for, so one that is not used need not exist.
    pub fn open(folder: impl AsRef<Path>, config: GoConfig) -> Result<Self, Error> {
        if config.pack.is_some_and(|pack| pack != Pack::Records) {
            let problem =
                "must be `records` here; `TokenDataset` (tallow tokens) cuts and packs rows";
            return Err(Error::setting("pack", problem));
        }
        let mut tokens = TokenDataset::open(folder, config.with_pack(Pack::Records))?;
        let board_size = tokens.manifest().map(|manifest| manifest.board_size);
        let vocabulary = board_size.map(Vocabulary::new).transpose()?;
        if tokens.config().symmetries {
            let Some(vocabulary) = vocabulary else {
                return Err(Error::setting("symmetries", "needs games from `tallow go pack`"));
            };
            tokens = tokens.with_symmetries(symmetry::of_board(vocabulary));
        }
        Ok(Self { tokens, vocabulary })
    }

    /// The vocabulary, if the shards are packed games.
    pub fn vocabulary(&self) -> Option<Vocabulary> {
        self.vocabulary
    }
}

impl Deref for GoDataset {
    type Target = TokenDataset;

    fn deref(&self) -> &TokenDataset {
        &self.tokens
    }
}
