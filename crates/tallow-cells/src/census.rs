/// What became of a screen's selected cells. Each is given by its row in the file.
#[derive(Clone, Debug)]
#[doc(hidden)]
#[non_exhaustive]
pub struct Census<'a> {
    /// Each condition with the cells that can be its targets: those of training, of validation, then of the test.
    pub conditions: Vec<(&'a str, &'a [usize])>,
    /// The control cells of each group of the matched columns.
    pub controls: &'a [Vec<usize>],
    /// Left out, having no condition or no group.
    pub unlabelled: &'a [usize],
    /// Left out, having no control in their group.
    pub unmatched: &'a [usize],
}
