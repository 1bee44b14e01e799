//! The examples are the programs in `src/bin`. This library only has the manual's Rust blocks
//! compiled as doctests. Those of the guides are also run, by `xtask/conformance/test_manual.py`.

#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/guides/cells.md")]
    struct Cells;
    #[doc = include_str!("../../docs/guides/fine-tuning.md")]
    struct FineTuning;
    #[doc = include_str!("../../docs/guides/go.md")]
    struct Go;
    #[doc = include_str!("../../docs/guides/object-storage.md")]
    struct ObjectStorage;
    #[doc = include_str!("../../docs/guides/scenes.md")]
    struct Scenes;
    #[doc = include_str!("../../docs/guides/several-gpus.md")]
    struct SeveralGpus;
    #[doc = include_str!("../../docs/guides/telemetry.md")]
    struct Telemetry;
    #[doc = include_str!("../../docs/reference/training.md")]
    struct Training;
}
