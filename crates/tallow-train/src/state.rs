use candle_core::Var;
use serde_json::Value;

use crate::Parameters;

/// Why a [`State`] could not be given or taken.
pub type StateError = Box<dyn std::error::Error + Send + Sync>;

/// Anything that changes as a run goes on, and so belongs in its [checkpoints](crate::Checkpoints).
///
/// ```
/// use serde_json::{Value, json};
/// use tallow_train::{State, StateError};
///
/// struct Patience(u32);
///
/// impl State for Patience {
///     fn kind(&self) -> &str {
///         "patience"
///     }
///
///     fn values(&self) -> Result<Value, StateError> {
///         Ok(json!(self.0))
///     }
///
///     fn restore(&mut self, values: Value) -> Result<(), StateError> {
///         self.0 = serde_json::from_value(values)?;
///         Ok(())
///     }
/// }
/// ```
pub trait State {
    /// Names its file: up to 64 of `a`–`z`, `0`–`9` and `_`. Several of one kind go by their order.
    fn kind(&self) -> &str;

    /// Its tensors by name, which are saved, and set in place by a load. `parameters` are the
    /// checkpoint's, for a state that names its tensors after them.
    fn tensors(&self, parameters: &Parameters) -> Result<Vec<(String, Var)>, StateError> {
        let _ = parameters;
        Ok(Vec::new())
    }

    /// All of the state that is not a tensor. JSON has no NaN or infinity.
    fn values(&self) -> Result<Value, StateError>;

    /// Takes what [`values`](Self::values) gave.
    fn restore(&mut self, values: Value) -> Result<(), StateError>;

    /// Whether the state differs between ranks just now. Only rank 0 saves, so with several ranks
    /// it is an error to save such a state.
    fn is_of_one_rank(&self) -> bool {
        false
    }
}
