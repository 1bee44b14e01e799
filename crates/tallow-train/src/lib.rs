//! Parts for your own candle training loop. There is no trainer framework.

mod parameters;

pub use parameters::Parameters;
