//! The model and the data of a run, and what is done with them outside the loop.

use anyhow::{Result, ensure};
use candle_core::Device;
use tallow_ops::Lora;
use tallow_train::{Group, Parameters, Role};

use crate::arguments::Arguments;
use crate::config::Config;
use crate::data::Data;
use crate::llama::Llama;
use crate::sample;

pub struct Job<'a> {
    pub arguments: &'a Arguments,
    pub group: &'a Group,
    pub device: Device,
    pub data: Data,
    pub parameters: Parameters,
    pub model: Llama,
    /// It shares the model's weights, and keeps no activations.
    without_graph: Llama,
    config: Config,
    lora: Option<Lora>,
}

impl<'a> Job<'a> {
    pub fn open(arguments: &'a Arguments, group: &'a Group) -> Result<Self> {
        let config = Config::read(&arguments.model)?;
        let data = Data::open(arguments, config.vocab_size, group.shard())?;
        let lora = arguments.lora.map(Lora::new);
        let parameters = Parameters::pretrained(&arguments.model, 0, move |name| match lora {
            None => Role::Tuned,
            Some(_) if Lora::owns(name) => Role::New,
            Some(_) => Role::Frozen,
        })?;
        if group.is_first() {
            parameters.check_export(&arguments.out)?;
        }

        let device = group.device()?;
        let positions = arguments.seq_len + arguments.sample_tokens;
        let builder = parameters.builder(arguments.dtype, &device);
        let model = Llama::new(&config, positions, lora, &builder)?;
        let builder = parameters.inference_builder(arguments.dtype, &device);
        let without_graph = Llama::new(&config, positions, lora, &builder)?;

        // Some files also hold the rotary frequencies, or a copy of a tied weight.
        let mut unused = parameters.unused();
        unused.retain(|name| !name.ends_with(".inv_freq") && name != "lm_head.weight");
        ensure!(
            unused.is_empty(),
            "{}: has the weight {}, which the model of its config.json lacks",
            arguments.model.display(),
            unused[0]
        );
        Ok(Self { arguments, group, device, data, parameters, model, without_graph, config, lora })
    }

    /// The loss on the held-out rows of all ranks, if there are any.
    pub fn validate(&self, step: u64) -> Result<Option<f64>> {
        let Some(rows) = &self.data.validation else { return Ok(None) };
        let loss = self.group.mean_loss(rows.epoch(0).on_device(&self.device)?, |batch| {
            anyhow::Ok((self.without_graph.loss(batch)?, batch.host.real_tokens()))
        })?;
        if self.group.is_first() {
            log::info!("the validation loss after step {step} is {loss:.6}");
        }
        Ok(Some(loss))
    }

    pub fn export(&self) -> Result<()> {
        let out = &self.arguments.out;
        self.parameters.export_model(out, self.lora)?;
        log::info!("the model is in {}", out.display());
        if let Some(lora) = self.lora {
            let adapter = out.join("adapter");
            self.parameters.export_adapter(&adapter, lora)?;
            log::info!("its adapter alone is in {}", adapter.display());
        }
        Ok(())
    }

    pub fn print_sample(&self) -> Result<()> {
        let most_tokens = self.arguments.sample_tokens;
        let prompt = self.data.prompt()?;
        if most_tokens == 0 || prompt.is_empty() {
            return Ok(());
        }
        let end_ids = &self.config.end_ids;
        let ids =
            sample::generate(&self.without_graph, &prompt, most_tokens, end_ids, &self.device)?;
        println!("{}", sample::decode(&self.arguments.model, &[prompt, ids].concat())?);
        Ok(())
    }
}
