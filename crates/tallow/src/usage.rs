/// Wrong usage that clap cannot see, such as two flags that disagree. The exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);
