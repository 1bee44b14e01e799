use crate::Reduce;

/// One key's values in the current window.
pub(crate) struct Accumulator {
    pub(crate) reduce: Reduce,
    count: u64,
    on_host: f64,
    /// A running result for each device and type that tensors came in.
    #[cfg(feature = "candle")]
    pub(crate) on_devices: Vec<candle_core::Tensor>,
}

impl Accumulator {
    pub(crate) fn new(reduce: Reduce) -> Self {
        let on_host = match reduce {
            Reduce::Min => f64::INFINITY,
            Reduce::Max => f64::NEG_INFINITY,
            Reduce::Mean | Reduce::Sum | Reduce::Last => 0.0,
        };
        Self {
            reduce,
            count: 0,
            on_host,
            #[cfg(feature = "candle")]
            on_devices: Vec::new(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, value: f64) {
        #[cfg(feature = "candle")]
        if self.reduce == Reduce::Last && !self.on_devices.is_empty() {
            self.forget_tensors();
        }
        self.count += 1;
        self.merge(value);
    }

    #[cfg(feature = "candle")]
    #[cold]
    fn forget_tensors(&mut self) {
        self.on_devices.clear();
    }

    #[cfg(feature = "candle")]
    pub(crate) fn add_tensor(&mut self, value: candle_core::Tensor) -> candle_core::Result<()> {
        if self.reduce == Reduce::Last {
            self.on_devices.clear();
        }
        crate::tensor::fold(&mut self.on_devices, value, self.reduce)?;
        self.count += 1;
        Ok(())
    }

    /// Folds in a value, or a device's partial result, without counting it.
    #[inline]
    pub(crate) fn merge(&mut self, value: f64) {
        match self.reduce {
            Reduce::Mean | Reduce::Sum => self.on_host += value,
            Reduce::Min if value >= self.on_host || self.on_host.is_nan() => {}
            Reduce::Max if value <= self.on_host || self.on_host.is_nan() => {}
            Reduce::Min | Reduce::Max | Reduce::Last => self.on_host = value,
        }
    }

    pub(crate) fn result(&self) -> f64 {
        if self.reduce == Reduce::Mean { self.on_host / self.count as f64 } else { self.on_host }
    }
}
