//! The model of the example `finetune`, on a row of `ids`.

use std::path::PathBuf;

use anyhow::Result;
use candle_core::{DType, Tensor};
use serde::Deserialize;
use tallow_train::{Parameters, Role};

use crate::Tensors;
use crate::config::Config;
use crate::llama::Llama;

#[derive(Deserialize)]
pub struct Case {
    model: PathBuf,
    /// So many ids go in at once, and the others one at a time.
    prompt: usize,
}

impl Case {
    /// Gives the `logits` after the prompt, and after each later id.
    pub fn run(&self, given: &Tensors) -> Result<Tensors> {
        let ids = &given["ids"];
        let length = ids.dim(1)?;
        let parameters = Parameters::pretrained(&self.model, 0, |_| Role::Frozen)?;
        let builder = parameters.inference_builder(DType::F32, ids.device());
        let model = Llama::new(&Config::read(&self.model)?, length, None, &builder)?;

        let mut caches = model.caches();
        let mut logits = vec![model.next_logits(&ids.narrow(1, 0, self.prompt)?, &mut caches)?];
        for position in self.prompt..length {
            logits.push(model.next_logits(&ids.narrow(1, position, 1)?, &mut caches)?);
        }
        Ok(Tensors::from([("logits".to_owned(), Tensor::stack(&logits, 1)?)]))
    }
}
