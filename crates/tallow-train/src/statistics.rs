/// Whether `name` is a running statistic, which candle's `BatchNorm` updates in its forward pass, on
/// each rank by itself.
pub(crate) fn is_statistic(name: &str) -> bool {
    matches!(name.rsplit('.').next(), Some("running_mean" | "running_var"))
}
