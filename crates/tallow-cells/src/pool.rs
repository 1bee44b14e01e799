/// The target cells of one condition.
#[derive(Clone, Debug)]
pub(crate) struct Pool {
    pub(crate) label: String,
    /// The condition's row of `condition_id`.
    pub(crate) ids: Vec<u32>,
    pub(crate) cells: Vec<usize>,
}
