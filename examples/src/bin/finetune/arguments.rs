use std::path::PathBuf;

use candle_core::DType;
use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};

/// Fine-tune a model of the Llama family (Llama, Mistral, Qwen2, SmolLM) on token files
#[derive(Parser)]
#[command(after_help = "Example:
  tallow tokens convert chats.jsonl --tokenizer SmolLM2-135M-Instruct --out data/chats
  finetune SmolLM2-135M-Instruct data/chats tuned --lora 8")]
pub struct Arguments {
    /// A folder that `transformers` loads
    pub model: PathBuf,
    /// A token file or folder, as `tallow tokens convert` writes it
    pub data: PathBuf,
    /// The folder for the tuned model. It also gets `checkpoints/`, and with LoRA `adapter/`
    pub out: PathBuf,
    /// How many steps [default: one pass over the data]
    #[arg(long)]
    pub steps: Option<u64>,
    /// The inputs in a row
    #[arg(long, default_value_t = 512)]
    pub seq_len: usize,
    /// The rows of a step, on each rank
    #[arg(long, default_value_t = 4)]
    pub batch_size: usize,
    /// The first learning rate, which falls to 0 [default: 2e-5, or 2e-4 with LoRA]
    #[arg(long)]
    pub lr: Option<f64>,
    /// Freeze the model, and train LoRA of this rank on each block's linear layers
    #[arg(long, value_name = "RANK")]
    pub lora: Option<usize>,
    /// The type to train and export in
    #[arg(long, default_value = "f32", value_parser = float_type())]
    pub dtype: DType,
    /// For token files that don't state it: the type of their ids, such as u16
    #[arg(long)]
    pub id_type: Option<tallow_tokens::Dtype>,
    /// The share to hold out, or 0 for none [default: the files that are named for validation, or
    /// else a twentieth, and at most 256 rows]
    #[arg(long, value_name = "SHARE")]
    pub validation: Option<f64>,
    /// Steps between validations and checkpoints
    #[arg(long, default_value_t = 100)]
    pub save_every: u64,
    /// The most tokens in the sample that is printed at the end
    #[arg(long, default_value_t = 64)]
    pub sample_tokens: usize,
}

impl Arguments {
    pub fn lr(&self) -> f64 {
        self.lr.unwrap_or(if self.lora.is_some() { 2e-4 } else { 2e-5 })
    }
}

fn float_type() -> impl TypedValueParser<Value = DType> {
    PossibleValuesParser::new(["f32", "bf16"])
        .map(|name| if name == "bf16" { DType::BF16 } else { DType::F32 })
}
