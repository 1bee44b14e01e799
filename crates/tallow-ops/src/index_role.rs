/// What a tensor of indices is, for messages.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Ids,
    Labels,
    Positions,
}

impl Role {
    pub(crate) const ALL: [Self; 3] = [Self::Ids, Self::Labels, Self::Positions];

    pub(crate) fn operation_and_noun(self) -> (&'static str, &'static str) {
        match self {
            Self::Ids => ("embedding", "ids"),
            Self::Labels => ("cross-entropy", "labels"),
            Self::Positions => ("rotary", "positions"),
        }
    }

    pub(crate) fn out_of_range(self, count: usize, position: usize, index: i64) -> String {
        let (name, noun) = self.operation_and_noun();
        format!("{name}: {noun} must be from 0 to below {count}, but number {position} is {index}")
    }
}
