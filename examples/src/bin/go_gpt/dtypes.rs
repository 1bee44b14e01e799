//! `--dtype`, which names a type of float for the model and a type of integer for the ids.

use candle_core::DType;
use clap::Args;

#[derive(Args)]
pub struct Dtypes {
    /// The model's type, f32 or bf16 [default: f32]. Or, for token files that don't state it, the type
    /// of their ids, such as u16. Give it twice for both
    #[arg(long, value_parser = parse)]
    dtype: Vec<Named>,
}

#[derive(Clone, Copy)]
enum Named {
    Model(DType),
    Ids(tallow_tokens::Dtype),
}

fn parse(text: &str) -> Result<Named, String> {
    match text {
        "f32" => Ok(Named::Model(DType::F32)),
        "bf16" => Ok(Named::Model(DType::BF16)),
        _ => text.parse().map(Named::Ids).map_err(|cause| format!("{cause}, nor f32 or bf16")),
    }
}

impl Dtypes {
    pub fn of_model(&self) -> DType {
        let given = self.dtype.iter().rev().find_map(|named| match *named {
            Named::Model(dtype) => Some(dtype),
            Named::Ids(_) => None,
        });
        given.unwrap_or(DType::F32)
    }

    pub fn of_ids(&self) -> Option<tallow_tokens::Dtype> {
        self.dtype.iter().rev().find_map(|named| match *named {
            Named::Ids(dtype) => Some(dtype),
            Named::Model(_) => None,
        })
    }
}
