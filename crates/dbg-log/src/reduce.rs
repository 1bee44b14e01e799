/// How a key's values in a window become one. A NaN among them makes all but `Last` NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub enum Reduce {
    #[default]
    Mean,
    Min,
    Max,
    Sum,
    Last,
}
