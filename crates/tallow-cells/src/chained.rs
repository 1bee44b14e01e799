/// Positions in several lists of cells that are laid end to end.
#[derive(Debug)]
pub(crate) struct Chained {
    /// Where each list begins, followed by the length of all together.
    starts: Vec<usize>,
}

impl Chained {
    pub(crate) fn new<'a>(lists: impl Iterator<Item = &'a Vec<usize>>) -> Self {
        let mut starts = vec![0];
        let mut total = 0;
        for list in lists {
            total += list.len();
            starts.push(total);
        }
        Self { starts }
    }

    /// The length of all lists together.
    pub(crate) fn len(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// The number of the list that has a position of the whole, and the position in that list.
    pub(crate) fn locate(&self, position: usize) -> (usize, usize) {
        let list = self.starts[1..].partition_point(|&end| end <= position);
        (list, position - self.starts[list])
    }
}
