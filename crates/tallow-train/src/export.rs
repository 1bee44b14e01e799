//! Writes trained weights as folders that Hugging Face's `transformers` and PEFT load.

use std::collections::BTreeMap;
use std::path::Path;

use candle_core::{DType, Tensor};
use serde_json::{Map, Value, json};
use tallow_files::{Entry, FileSet, StoredFile};
use tallow_ops::Lora;

use crate::error::first_few;
use crate::model_files::{CONFIG, INDEX, WEIGHTS, read_json};
use crate::tensor_file::{Contents, Draft};
use crate::{Error, Parameters};

const ADAPTER_CONFIG: &str = "adapter_config.json";
const ADAPTER_WEIGHTS: &str = "adapter_model.safetensors";
/// What PEFT puts before each name of the model that it wraps.
const ADAPTER_PREFIX: &str = "base_model.model.";

/// What a model needs beside its config and its weights. Each is copied if the source has it.
const COMPANIONS: [&str; 12] = [
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
    "merges.txt",
    "preprocessor_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
];

/// The files of one kind of export.
struct Layout {
    kind: &'static str,
    config: &'static str,
    weights: &'static str,
    /// Files that would make `transformers` load something else from the folder.
    rivals: [&'static str; 2],
}

const MODEL: Layout = Layout {
    kind: "model that Tallow has exported",
    config: CONFIG,
    weights: WEIGHTS,
    rivals: [INDEX, ADAPTER_CONFIG],
};

const ADAPTER: Layout = Layout {
    kind: "LoRA adapter that Tallow has exported",
    config: ADAPTER_CONFIG,
    weights: ADAPTER_WEIGHTS,
    rivals: [INDEX, CONFIG],
};

impl Parameters {
    /// Writes a folder that `transformers` loads: all the weights in the type that was trained, with
    /// the config and tokenizer of the [pretrained](Self::pretrained) folder. A model with LoRA needs
    /// the settings that its layers were given, and its adapters are merged into the weights.
    ///
    /// It replaces an earlier export whole, and never another file. On several ranks, call it on one.
    pub fn export_model(&self, folder: impl AsRef<Path>, lora: Option<Lora>) -> Result<(), Error> {
        let mut weights = self.tensors();
        let adapters = take_adapters(&mut weights, lora)?;
        let mut config = self.source_config()?;
        // `transformers` converts the weights to this type. Before version 4.56 it read the second key.
        let dtype = torch_name(&weights)?;
        config.insert("dtype".into(), dtype.into());
        config.insert("torch_dtype".into(), dtype.into());

        let files = self.begin_export(folder.as_ref(), &MODEL)?;
        let merged = |name: &str, weight: &Tensor| match lora.zip(adapters.get(name)) {
            Some((lora, [a, b])) => lora.merge(weight, a, b),
            None => Ok(weight.clone()),
        };
        Draft::of_tensors(weights).write_changed(&files.staging().join(WEIGHTS), merged)?;
        self.finish_export(files, &MODEL, &config.into())
    }

    /// Writes the LoRA matrices alone, as a folder that PEFT loads onto the
    /// [pretrained](Self::pretrained) model. `lora` is what the layers were given. Every other weight
    /// must be [frozen](crate::Role::Frozen), or its training would be lost.
    pub fn export_adapter(&self, folder: impl AsRef<Path>, lora: Lora) -> Result<(), Error> {
        let mut others: Vec<_> = self.named().into_iter().map(|(name, _)| name).collect();
        others.retain(|name| !Lora::owns(name));
        if !others.is_empty() {
            let problem = format!("cannot hold {}; export the model instead", first_few(&others));
            return Err(Error::argument("an adapter", problem));
        }
        let mut matrices = BTreeMap::new();
        let mut layers = Vec::new();
        for (weight, [a, b]) in take_adapters(&mut self.tensors(), Some(lora))? {
            let layer = weight.trim_end_matches(".weight");
            matrices.insert(format!("{ADAPTER_PREFIX}{layer}.{}", Lora::A), a);
            matrices.insert(format!("{ADAPTER_PREFIX}{layer}.{}", Lora::B), b);
            layers.push(layer.to_owned());
        }
        let config = json!({
            "peft_type": "LORA",
            "task_type": task_type(&self.source_config()?),
            "base_model_name_or_path": self.source()?.to_string_lossy(),
            "r": lora.rank,
            "lora_alpha": lora.alpha,
            "target_modules": layers,
            "inference_mode": true,
        });

        let files = self.begin_export(folder.as_ref(), &ADAPTER)?;
        Draft::of_tensors(matrices).write(&files.staging().join(ADAPTER_WEIGHTS))?;
        self.finish_export(files, &ADAPTER, &config)
    }

    /// Fails where [`export_model`](Self::export_model) would refuse this folder. Call it before
    /// training, so that a wrong path costs nothing.
    pub fn check_export(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        self.source_config()?;
        self.begin_export(folder.as_ref(), &MODEL).map(drop)
    }

    fn source_config(&self) -> Result<Map<String, Value>, Error> {
        read_json(&self.source()?.join(CONFIG))
    }

    fn begin_export(&self, folder: &Path, layout: &Layout) -> Result<FileSet, Error> {
        tallow_files::check_apart(&folder.join(layout.config), &self.source()?.join(CONFIG))?;
        // The weights come last, so a folder that has them is whole.
        let entries = [&COMPANIONS[..], &[layout.config, layout.weights]].concat();
        let files = FileSet::begin(folder, "export", &entries)?;
        let is_earlier_export =
            Contents::open(&folder.join(layout.weights)).is_ok_and(|file| file.is_ours());
        // Only the files of an earlier export may be replaced.
        let must_be_absent = if is_earlier_export { &[] } else { &entries[..] };
        for name in layout.rivals.iter().chain(must_be_absent) {
            let path = folder.join(name);
            if path.symlink_metadata().is_ok() {
                return Err(tallow_files::Error::NotOurs { path, kind: layout.kind }.into());
            }
        }
        Ok(files)
    }

    fn finish_export(&self, files: FileSet, layout: &Layout, config: &Value) -> Result<(), Error> {
        let text = format!("{config:#}\n");
        tallow_files::write_atomically(files.staging().join(layout.config), text.as_bytes())?;
        let source = self.source()?;
        for name in COMPANIONS {
            if Entry::find(&source.join(name))?.is_some() {
                tallow_files::copy(
                    &StoredFile::open(&source.join(name))?,
                    &files.staging().join(name),
                )?;
            }
        }
        Ok(files.commit()?)
    }
}

/// Removes each layer's two LoRA matrices from `weights`, and gives them by the name of its weight.
fn take_adapters(
    weights: &mut BTreeMap<String, Tensor>,
    lora: Option<Lora>,
) -> Result<BTreeMap<String, [Tensor; 2]>, Error> {
    let refuse = |problem: String| Err(Error::argument("lora", problem));
    let mut matrices: BTreeMap<_, _> = weights.extract_if(.., |name, _| Lora::owns(name)).collect();
    let Some(lora) = lora else {
        return match matrices.keys().next() {
            Some(name) => refuse(format!("must be given, since the model has {name}")),
            None => Ok(BTreeMap::new()),
        };
    };
    let mut adapters = BTreeMap::new();
    while let Some((name, a)) = matrices.pop_first() {
        let layer = name.trim_end_matches(Lora::A);
        let weight = format!("{layer}weight");
        let b = matrices.remove(&format!("{layer}{}", Lora::B));
        let Some(b) = b.filter(|_| weights.contains_key(&weight)) else {
            return refuse(format!("cannot be exported: {name} does not stand beside a weight"));
        };
        if a.dim(0)? != lora.rank {
            return refuse(format!("has rank {}, but {name} is {:?}", lora.rank, a.shape()));
        }
        adapters.insert(weight, [a, b]);
    }
    if adapters.is_empty() {
        return refuse("is given, but no layer of the model has it".into());
    }
    Ok(adapters)
}

/// PyTorch's name for the narrowest type that holds every float weight exactly.
fn torch_name(weights: &BTreeMap<String, Tensor>) -> Result<&'static str, Error> {
    let mut dtypes: Vec<_> = weights.values().map(Tensor::dtype).filter(DType::is_float).collect();
    dtypes.dedup();
    match dtypes[..] {
        [] => Err(Error::argument("the parameters", "have no weights; is the model built yet?")),
        [DType::BF16] => Ok("bfloat16"),
        [DType::F16] => Ok("float16"),
        _ if dtypes.contains(&DType::F64) => Ok("float64"),
        _ => Ok("float32"),
    }
}

/// Tells PEFT to wrap the model so that it can still generate.
fn task_type(config: &Map<String, Value>) -> Option<&'static str> {
    let architecture = config.get("architectures")?.get(0)?.as_str()?;
    architecture.ends_with("ForCausalLM").then_some("CAUSAL_LM")
}
